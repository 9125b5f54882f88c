package cli

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/runcmd"
	"github.com/bobbin-run/bobbin/test/manual"
)

func pages(t *testing.T) map[string]string {
	files, _ := filepath.Glob("../../../../docs/*.md")
	texts := map[string]string{}
	for _, file := range append(files, "../../../../README.md", "../../../../CONTRIBUTING.md", "../../../../CHANGELOG.md") {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		texts[file] = string(text)
	}
	return texts
}

func quietRoot() *cobra.Command {
	root := newRoot(&command.Invocation{Stdout: io.Discard})
	root.InitDefaultCompletionCmd()
	return root
}

// accepts says why a command line would be refused before it runs.
func accepts(args []string) error {
	root := quietRoot()
	cmd, rest, err := root.Find(runcmd.Respell(root, args))
	if err != nil {
		return err
	}
	cmd.InitDefaultHelpFlag()
	if err := cmd.ParseFlags(rest); err != nil && !errors.Is(err, pflag.ErrHelp) {
		return err
	}
	if cmd.HasSubCommands() && cmd.Flags().NArg() > 0 {
		return errors.New("no such command")
	}
	if cmd.DisableFlagParsing {
		return cmd.ValidateArgs(rest)
	}
	return cmd.ValidateArgs(cmd.Flags().Args())
}

func TestTheManualsCommandsAreAccepted(t *testing.T) {
	scripts := map[string]string{}
	for file, text := range pages(t) {
		scripts[file] = manual.Script(text)
	}
	var collect func(*cobra.Command)
	collect = func(cmd *cobra.Command) {
		scripts["the help of "+cmd.CommandPath()] = cmd.Example
		for _, child := range cmd.Commands() {
			collect(child)
		}
	}
	collect(quietRoot())
	checked := 0
	for source, script := range scripts {
		for _, args := range manual.Commands(script) {
			checked++
			if err := accepts(args); err != nil {
				t.Errorf("%s: bobbin %s: %v", source, strings.Join(args, " "), err)
			}
		}
	}
	if checked < 100 || accepts([]string{"app", "lsit"}) == nil || accepts([]string{"run", "job", "--inptu", "a"}) == nil {
		t.Errorf("only %d commands were found, or a wrong one is accepted", checked)
	}
}

var (
	link      = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlug = regexp.MustCompile(`[^\w -]`)
	codeBlock = regexp.MustCompile("(?s)```.*?```|`[^`\n]*`")
)

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	texts := pages(t)
	for file, text := range texts {
		for _, m := range link.FindAllStringSubmatch(codeBlock.ReplaceAllString(text, ""), -1) {
			target, found := file, m[2] == ""
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(file), m[1])
			}
			for _, h := range heading.FindAllStringSubmatch(texts[target], -1) {
				found = found || strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == m[2]
			}
			if _, err := os.Stat(target); err != nil || !found {
				t.Errorf("%s links to %s#%s, which does not exist", file, m[1], m[2])
			}
		}
		page, inDocs := strings.CutPrefix(file, "../../../../docs/")
		if inDocs && !strings.Contains(texts["../../../../README.md"], "(docs/"+page+")") {
			t.Errorf("the README does not list %s", page)
		}
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		if cmd.Short == "" || !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s lacks a summary, or an example of itself", cmd.CommandPath())
		}
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	visit(newRoot(&command.Invocation{Stdout: io.Discard}))
}
