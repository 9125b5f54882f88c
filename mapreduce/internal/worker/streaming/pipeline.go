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

// answerWithOne are the programs whose status 1 means "no" and not "failed".
var answerWithOne = strings.Fields("grep egrep fgrep zgrep zegrep zfgrep bzgrep xzgrep zstdgrep pcregrep pcre2grep rg diff cmp test [")

// A watchedLine is a shell's command line that fails if a command before a | does.
type watchedLine struct {
	script   string   // for the shell
	commands []string // the watched ones as they were written, by number
}

// parseLine returns a line's statements, or none if it does not parse. POSIX comes first,
// since there `time a | b` is a pipeline like any other. /bin/sh may be bash all the same.
func parseLine(line string) []*syntax.Stmt {
	for _, language := range []syntax.LangVariant{syntax.LangPOSIX, syntax.LangBash} {
		if file, err := syntax.NewParser(syntax.Variant(language)).Parse(strings.NewReader(line), ""); err == nil {
			return file.Stmts
		}
	}
	return nil
}

// watchPipelines adds the checks to a line. It leaves a line that does not parse for the shell to refuse.
func watchPipelines(line string) watchedLine {
	statements := parseLine(line)
	var watched watchedLine
	var script strings.Builder
	copied := uint(0)
	for number, command := range pipedCommands(statements...) {
		start, end := command.Pos().Offset(), command.pipe.Offset()
		text := line[start:end]
		script.WriteString(line[copied:start])
		fmt.Fprintf(&script, "( trap 'bobbin_check %d $? %d' EXIT; ( %s) ) ", number, highestSuccess(command.Stmt), text)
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
		if slices.ContainsFunc(lastCalls(c.Y), givesUp) {
			return pipedCommands(c.X, c.Y)
		}
		return pipedCommands(c.Y)
	}
	// The parser reads a | b | c as (a | b) | c.
	if earlier, ok := c.X.Cmd.(*syntax.BinaryCmd); ok {
		return append(pipedOperands(earlier), pipedCommand{earlier.Y, c.OpPos})
	}
	return []pipedCommand{{c.X, c.OpPos}}
}

// givesUp reports whether a call ends the line with a failure, as in `a | b || exit 1`.
func givesUp(call *syntax.CallExpr) bool {
	succeeds := len(call.Args) == 2 && call.Args[1].Lit() == "0"
	return call.Args[0].Lit() == "exit" && !succeeds
}

// highestSuccess is 1 if the statements' status may be that of a program that answers a question with it.
func highestSuccess(statements ...*syntax.Stmt) int {
	for _, call := range lastCalls(statements...) {
		program := call.Args[0].Lit()
		if path.IsAbs(program) { // With a relative path, it is the job's own script.
			program = path.Base(program)
		}
		if slices.Contains(answerWithOne, program) {
			return 1
		}
	}
	return 0
}

// lastCalls returns the calls that may give a list of statements its status.
func lastCalls(statements ...*syntax.Stmt) (calls []*syntax.CallExpr) {
	if len(statements) == 0 {
		return nil
	}
	switch c := statements[len(statements)-1].Cmd.(type) {
	case *syntax.CallExpr:
		if len(c.Args) > 0 {
			calls = append(calls, c)
		}
	case *syntax.BinaryCmd:
		if c.Op == syntax.AndStmt {
			calls = lastCalls(c.X)
		}
		calls = append(calls, lastCalls(c.Y)...)
	case *syntax.Subshell:
		calls = lastCalls(c.Stmts...)
	case *syntax.Block:
		calls = lastCalls(c.Stmts...)
	case *syntax.WhileClause:
		calls = lastCalls(c.Do...)
	case *syntax.ForClause:
		calls = lastCalls(c.Do...)
	case *syntax.IfClause:
		for branch := c; branch != nil; branch = branch.Else {
			calls = append(calls, lastCalls(branch.Then...)...)
		}
	case *syntax.CaseClause:
		for _, item := range c.Items {
			calls = append(calls, lastCalls(item.Stmts...)...)
		}
	}
	return calls
}
