package streaming

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/internal/script"
	"github.com/bobbin-run/bobbin/internal/secret"
	"github.com/bobbin-run/bobbin/internal/wasm"
	"github.com/bobbin-run/bobbin/mapreduce/internal/worker/task"
	"github.com/bobbin-run/bobbin/mapreduce/job"
	"github.com/bobbin-run/bobbin/sandbox"
)

// pipe passes lines through the program that has a role, if there is one. feed
// appends whole lines, and is called until it has no more.
func (a *attempt) pipe(role job.Role, emit func(line []byte), feed func(lines []byte) []byte) {
	name := fmt.Sprintf("the %s `%.200s`", role, a.stream.Programs[role])
	printed := splitter{line: emit, limit: int(a.Budget.Record), tooLong: func() {
		check(fmt.Errorf("%s printed a line of more than %v, the limit at this --memory", name, a.Budget.Record))
	}}
	if a.has(role) {
		a.runProgram(role, name, feed, printed.write)
		printed.end()
	}
	// Without a program the lines pass unchanged. With one, these are the lines
	// that it succeeded without reading, as head does, and they are dropped.
	for lines := feed(nil); len(lines) > 0; lines = feed(lines[:0]) {
		if !a.has(role) {
			printed.write(lines)
		}
	}
}

// runProgram runs a role's program once. Messages call it by name.
func (a *attempt) runProgram(role job.Role, name string, feed func([]byte) []byte, take func([]byte)) {
	program := a.stream.Programs[role]
	line := watchedLine{script: a.localCommand(program.Shell)}
	if err := script.CheckLine(a.config.Dir, line.script); err != nil {
		check(fmt.Errorf("%s cannot start: %w", name, err))
	}
	if program.Shell != "" {
		if !a.stream.IgnoreStatus {
			line = watchPipelines(line.script)
		}
		program.Shell = line.script
	}
	cmd, err := a.command(role, program)
	checkNode(err)
	a.reporter.last, a.reporter.failed = nil, nil
	err = converse(a.ctx, cmd, conversation{feed: feed, take: take, stderr: a.reporter.read, mayFail: a.stream.IgnoreStatus})
	if failed := a.reporter.failed; failed != nil && uint(failed.number) < uint(len(line.commands)) {
		check(a.explainPiped(name, line.commands[failed.number], failed.status))
	}
	check(a.explain(name, a.stream.Programs[role].Shell, err))
}

// The statuses with which a shell says that it could not start a program.
const (
	statusCannotRun = 126
	statusNotFound  = 127
)

// explain turns the end of a program into the attempt's failure, if it is one.
func (a *attempt) explain(name, line string, err error) error {
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		return nil
	case !exited:
		return task.Transient(fmt.Errorf("run %s: %w", name, err))
	case exit.ExitCode() == statusCannotRun || exit.ExitCode() == statusNotFound:
		return a.couldNotStart(name, exit.ExitCode())
	case bytes.Contains(a.reporter.last, []byte(wasm.ErrOutOfMemory.Error())): // as a wasm program's process says
		return fmt.Errorf("%s: %w at %v, its part of the container: raise --memory", name, wasm.ErrOutOfMemory, a.Budget.Guest)
	case exit.Exited() && a.stream.IgnoreStatus:
		return nil
	}
	how := fmt.Sprint("exited with status ", exit.ExitCode())
	switch {
	case !exit.Exited():
		how = "was ended by " + exit.String()
	case exit.ExitCode() <= highestSuccess(parseLine(line)...):
		how += ", as grep does when no line matches: if that is no failure, add `| cat` to the command"
	}
	return a.programFailed(name, how)
}

// explainPiped is explain for a command that failed before a |.
func (a *attempt) explainPiped(name, command string, status int) error {
	name = fmt.Sprintf("in %s, `%.200s`", name, command)
	if status == statusCannotRun || status == statusNotFound {
		return a.couldNotStart(name, status)
	}
	const advice = "so lines may be missing. If that status is harmless, write (COMMAND || true)"
	return a.programFailed(name, fmt.Sprintf("exited with status %d, %s", status, advice))
}

func (a *attempt) couldNotStart(name string, status int) error {
	return fmt.Errorf("%s could not start (status %d): bring a script with --file, and have its interpreter on the nodes%s",
		name, status, a.reporter.lastOutput())
}

func (a *attempt) programFailed(name, how string) error {
	if a.file != "" {
		how += "\n  input: " + a.file
	}
	return task.Transient(fmt.Errorf("%s %s%s", name, how, a.reporter.lastOutput()))
}

// command prepares a program that inherits nothing from the worker: its variables
// are chosen here, and all descriptors but the standard three close on exec.
func (a *attempt) command(role job.Role, p job.Program) (cmd *exec.Cmd, err error) {
	env := append(a.variables(role), secret.Environ()...)
	if p.Shell == "" {
		if cmd, err = sandbox.WasmChild(a.modules[role], a.Budget.Guest, p.Argv, env); err != nil {
			return nil, err
		}
	} else {
		cmd = exec.CommandContext(a.ctx, "/bin/sh", "-c", p.Shell)
		for _, name := range []string{"HOME", "TMPDIR", "LANG"} {
			cmd.Env = append(cmd.Env, name+"="+os.Getenv(name))
		}
		cmd.Env = append(append(cmd.Env, "PATH="+os.Getenv("PATH")+":"+a.config.Dir), env...)
	}
	cmd.Dir = a.config.Dir
	return cmd, nil
}

// localCommand puts "./" before a command whose first word is one of the job's
// files. As in Hadoop, that file then runs even if the system has a program of its name.
func (a *attempt) localCommand(line string) string {
	line = strings.TrimSpace(line)
	word, _, _ := strings.Cut(line, " ")
	path := filepath.Join(a.config.Dir, word)
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || !filepath.IsLocal(word) {
		return line
	}
	_ = os.Chmod(path, 0o755) // if it is needed and fails, the shell says so
	return "./" + line
}

// variables are the job's, and then the task's under Hadoop's new and old names.
func (a *attempt) variables(role job.Role) (env []string) {
	spec := a.config.Spec
	for _, name := range slices.Sorted(maps.Keys(spec.Params)) {
		env = append(env, name+"="+spec.Params[name])
	}
	set := func(value any, names ...string) {
		for _, name := range names {
			env = append(env, fmt.Sprint(name, "=", value))
		}
	}
	number := strings.TrimPrefix(a.config.Application, "application_")
	kind, reducers := "m", a.task.Partitions
	if role == job.Reducer {
		kind = "r"
	}
	if a.stream.MapOnly {
		reducers = 0
	}
	id := fmt.Sprintf("%s_%s_%06d", number, kind, a.task.Index)
	set("job_"+number, "mapreduce_job_id", "mapred_job_id")
	set("task_"+id, "mapreduce_task_id", "mapred_tip_id")
	set(fmt.Sprint("attempt_", id, "_", a.task.Attempt), "mapreduce_task_attempt_id", "mapred_task_id")
	set(a.task.Index, "mapreduce_task_partition", "mapred_task_partition")
	set(role != job.Reducer, "mapreduce_task_ismap", "mapred_task_is_map")
	set(reducers, "mapreduce_job_reduces", "mapred_reduce_tasks")
	set(spec.Output, "mapreduce_output_fileoutputformat_outputdir", "mapred_output_dir")
	set(a.config.Node, "NM_HOST")
	for _, piece := range a.task.Pieces {
		if role == job.Mapper && string(piece.Path) == a.file {
			set(a.file, "mapreduce_map_input_file", "map_input_file")
			set(piece.Start, "mapreduce_map_input_start", "map_input_start")
			set(piece.End-piece.Start, "mapreduce_map_input_length", "map_input_length")
			break
		}
	}
	return env
}
