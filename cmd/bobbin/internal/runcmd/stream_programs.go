package runcmd

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/bundle"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/frameworks/appspec"
	"github.com/bobbin-run/bobbin/mapreduce/job"
)

// programFlags hold the command line that was given for each role.
type programFlags map[job.Role]*string

func (f programFlags) register(cmd *cobra.Command, usage string) {
	for _, role := range job.Roles {
		f[role] = cmd.Flags().String(string(role), "", fmt.Sprintf(usage, role))
	}
}

func (f programFlags) any() bool { return *f[job.Mapper]+*f[job.Combiner]+*f[job.Reducer] != "" }

// pack returns the bundle of the programs.
func (f programFlags) pack() ([]byte, error) {
	programs := map[string]bundle.Program{}
	for _, role := range job.Roles {
		switch p, ok, err := parseProgram(*f[role], nil); {
		case err != nil:
			return nil, command.Usagef("--%s: %w", role, err)
		case ok && p.Shell == "":
			programs[string(role)] = bundle.Program{Path: p.Argv[0], Args: p.Argv[1:]}
		case *f[role] != "":
			return nil, command.Usagef("--%s must start with a .wasm file: a bundle holds only WASI modules", role)
		}
	}
	return bundle.PackStreaming(programs)
}

// noReducer is Hadoop's word for a job that only maps.
const noReducer = "NONE"

// isAggregate reports whether a CMD is Hadoop's word for its aggregating reducer, or that one's class.
func isAggregate(line string) bool {
	line = strings.TrimSpace(line)
	return strings.EqualFold(line, "aggregate") || line == "org.apache.hadoop.mapred.lib.aggregate.ValueAggregatorReducer"
}

// parseProgram reads a CMD, and reports false if it stands for no program.
func parseProgram(line string, files []string) (_ job.Program, ok bool, _ error) {
	line = strings.TrimSpace(line)
	class, java := strings.CutPrefix(line, "org.apache.hadoop.")
	switch {
	case line == "", line == noReducer, class == "mapred.lib.IdentityMapper", class == "mapred.lib.IdentityReducer":
		return job.Program{}, false, nil
	case isAggregate(line):
		return job.Program{}, false, errors.New("aggregate can only be the reducer of bobbin stream, where it also combines")
	case java:
		return job.Program{}, false, fmt.Errorf("%.200s is Java code of Hadoop's: give a command that does its work", line)
	}
	words, err := splitWords(line)
	if len(words) == 0 || !strings.HasSuffix(words[0], ".wasm") {
		return job.Program{Shell: useBrought(line, files)}, true, nil
	}
	return job.Program{Argv: words}, true, err
}

// splitWords takes quotes and backslashes as a shell does. With an error it
// returns the words before it.
func splitWords(line string) (words []string, _ error) {
	var word strings.Builder
	var quote byte
	started := false
	end := func() {
		if started {
			words = append(words, word.String())
		}
		word.Reset()
		started = false
	}
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == quote && quote != 0:
			quote = 0
		case c == '\\' && i+1 < len(line) && (quote == 0 || quote == '"' && strings.IndexByte(`"\$`, line[i+1]) >= 0):
			i++
			word.WriteByte(line[i])
			started = true
		case quote != 0:
			word.WriteByte(c)
		case c == '\'' || c == '"':
			quote, started = c, true
		case c <= unicode.MaxASCII && unicode.IsSpace(rune(c)):
			end()
		case strings.IndexByte("|&;<>", c) >= 0:
			end()
			return words, fmt.Errorf("a WASI module runs without a shell, so %q means nothing: quote it if it is an argument", c)
		default:
			word.WriteByte(c)
			started = true
		}
	}
	if quote != 0 {
		return words, errors.New("a quotation is not closed")
	}
	end()
	return words, nil
}

// useBrought replaces each path that was given to --file with its copy in the working
// directory. Commands written for a single-machine Hadoop often name the original.
func useBrought(line string, files []string) string {
	places := map[string]string{}
	for _, entry := range files {
		if f := appspec.ParseFile("", entry); f.Dest == "" && filepath.Dir(filepath.Clean(f.Source)) != "." {
			places[f.Source] = "./" + filepath.Base(f.Source)
		}
	}
	return regexp.MustCompile(`\S+`).ReplaceAllStringFunc(line, func(word string) string {
		if place, ok := places[word]; ok {
			return place
		}
		return word
	})
}
