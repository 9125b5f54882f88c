package streaming

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A shell gives a pipeline the status of its last command, so `map.py | sort` would succeed
// with half of its lines if map.py crashed. The option pipefail is no cure: not every /bin/sh
// has it, and it fails `grep x | cut` when nothing matches, and `map.py | head` when head has
// had enough. So the worker wraps each earlier command in a check of its own.

// checkFunction runs when a watched command has ended. Its arguments are the command's number, its
// status, and the highest status that is no failure. After a failure it writes to the pipe. If
// the next command has stopped reading, nothing is missing, and the write ends the check. Otherwise
// it kills the shell, so that the attempt fails even if the report is redirected.
const checkFunction = `bobbin_check() { if [ $2 -gt $3 ] && echo 2>/dev/null; then ` +
	`printf '\n` + failedPrefix + `%d,%d\n' $1 $2 >&2; kill -s KILL $$; fi; }; `

// answerWithOne are programs, beside the greps, whose status 1 means "no" and not "failed".
var answerWithOne = []string{"rg", "diff", "cmp", "test", "["}

// A watchedLine is a shell's command line that fails if a command before a | does.
type watchedLine struct {
	script   string   // for the shell
	commands []string // the watched ones as they were written, by number
}

// watchPipelines adds the checks to a line. It leaves a line that does not parse for the shell to refuse.
func watchPipelines(line string) watchedLine {
	file, err := syntax.NewParser().Parse(strings.NewReader(line), "")
	if err != nil {
		return watchedLine{script: line}
	}
	var watched watchedLine
	var script strings.Builder
	copied := uint(0)
	for number, command := range pipedCommands(file.Stmts...) {
		start, end := command.Pos().Offset(), command.pipe.Offset()
		text := line[start:end]
		script.WriteString(line[copied:start])
		fmt.Fprintf(&script, "( trap 'bobbin_check %d $? %d' EXIT; ( %s) ) ", number, command.highestSuccess(), text)
		watched.commands = append(watched.commands, strings.TrimSpace(text))
		copied = end
	}
	if len(watched.commands) == 0 {
		return watchedLine{script: line}
	}
	watched.script = checkFunction + script.String() + line[copied:]
	return watched
}

// A pipedCommand is one whose output goes into a pipe.
type pipedCommand struct {
	*syntax.Stmt
	pipe syntax.Pos // of the | after it
}

// pipedCommands returns those of the statements' pipelines, in the line's order. It leaves out a pipeline
// whose status the line itself deals with, as before || or after !, and those inside loops and conditions.
func pipedCommands(statements ...*syntax.Stmt) (commands []pipedCommand) {
	for _, statement := range statements {
		if statement.Negated || statement.Background {
			continue
		}
		switch c := statement.Cmd.(type) {
		case *syntax.Subshell:
			commands = append(commands, pipedCommands(c.Stmts...)...)
		case *syntax.Block:
			commands = append(commands, pipedCommands(c.Stmts...)...)
		case *syntax.BinaryCmd:
			commands = append(commands, pipedOperands(c)...)
		}
	}
	return commands
}

func pipedOperands(c *syntax.BinaryCmd) []pipedCommand {
	switch c.Op {
	case syntax.AndStmt:
		return pipedCommands(c.X, c.Y)
	case syntax.OrStmt:
		return pipedCommands(c.Y)
	}
	// The parser reads a | b | c as (a | b) | c.
	if earlier, ok := c.X.Cmd.(*syntax.BinaryCmd); ok {
		return append(pipedOperands(earlier), pipedCommand{earlier.Y, c.OpPos})
	}
	return []pipedCommand{{c.X, c.OpPos}}
}

// highestSuccess is 1 if the command is, or contains, a program that answers a question with that status.
func (c pipedCommand) highestSuccess() int {
	for node := range syntax.Preorder(c.Stmt) {
		call, ok := node.(*syntax.CallExpr)
		if !ok || len(call.Args) == 0 {
			continue
		}
		program := path.Base(call.Args[0].Lit())
		if strings.HasSuffix(program, "grep") || slices.Contains(answerWithOne, program) {
			return 1
		}
	}
	return 0
}
