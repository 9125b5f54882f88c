// Package manual finds the commands in Bobbin's documentation, so that tests can hold it to the product.
package manual

import (
	"regexp"
	"strings"
)

var (
	fenced = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")
	word   = regexp.MustCompile(`(?:'[^']*'|"(?:\\.|[^"\\])*"|[^\s'"])+`)
	quotes = strings.NewReplacer(`'`, "", `"`, "")
)

// Section returns the text from a heading to the next, or "" if there is no such heading.
func Section(page, heading string) string {
	_, text, _ := strings.Cut(page, "# "+heading+"\n")
	text, _, _ = strings.Cut(text, "\n## ")
	return text
}

// Script joins the shell blocks of a text.
func Script(text string) string {
	var script strings.Builder
	for _, block := range fenced.FindAllStringSubmatch(text, -1) {
		if language := block[1]; language == "sh" || language == "console" || language == "" {
			script.WriteString(block[2])
		}
	}
	return script.String()
}

// Commands returns the arguments of each bobbin command in a script, with their quotes removed.
func Commands(script string) (commands [][]string) {
	for line := range strings.Lines(strings.ReplaceAll(script, "\\\n", " ")) {
		var args []string
		mayStart := true
		words := append(word.FindAllString(line, -1), "#") // The last one ends a command that reaches the end of the line.
		for _, w := range words {
			endsCommand := strings.ContainsAny(w[:1], "#|&;<>") || strings.HasPrefix(w, "2>")
			switch {
			case endsCommand:
				if args != nil {
					commands, args = append(commands, args), nil
				}
				mayStart = w == "|" || w == "&&" || w == ";"
			case args != nil:
				args = append(args, quotes.Replace(w))
			case mayStart && (w == "bobbin" || w == "./cmd/bobbin"):
				args = []string{}
			default:
				precedesCommand := w == "$" || w == "go" || w == "run" || w == "sudo" || strings.Contains(w, "=")
				mayStart = mayStart && precedesCommand
			}
		}
	}
	return commands
}
