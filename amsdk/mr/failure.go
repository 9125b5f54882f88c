package mr

import (
	"reflect"
	"runtime"
	"strconv"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// reported unwinds a run whose failure the host already has.
type reported struct{}

// fail ends the run. A worker never returns from Fail, so a job cannot
// recover from this and carry on.
func (t *task) fail(message, where string) {
	t.report(message, where)
	panic(reported{})
}

func (t *task) report(message, where string) {
	t.host.Fail(abi.Failure{Message: message, Where: where, Record: t.record}.Encode())
}

// reportPanic is deferred, and so runs on top of the stack that panicked.
func (t *task) reportPanic() {
	value := recover()
	if _, ok := value.(reported); ok || value == nil {
		return
	}
	message := "panic: " + describe(value)
	if _, isHarness := t.host.(copyingHost); !isHarness {
		stack := make([]byte, 16<<10)
		print(message, "\n\n", string(stack[:runtime.Stack(stack, false)])) // to the container's log, without package os
	}
	t.report(message, jobLine())
}

// describe prints a panic's value. Package fmt would add a third to a small job's module.
func describe(value any) string {
	switch v := value.(type) {
	case error:
		return v.Error()
	case interface{ String() string }:
		return v.String()
	}
	switch v := reflect.ValueOf(value); {
	case v.Kind() == reflect.String:
		return v.String()
	case v.CanInt():
		return strconv.FormatInt(v.Int(), 10)
	default:
		return "a value of type " + v.Type().String()
	}
}

// jobLine names the innermost line on the stack that is in package main. If
// the panic began in another package, that line comes first.
func jobLine() string {
	ours := reflect.TypeFor[Job]().PkgPath() + "."
	callers := make([]uintptr, 128)
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers)])
	origin := ""
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		line := sourceLine(frame.File, frame.Line)
		switch name := frame.Function; {
		case name == "main.main", strings.HasPrefix(name, ours), strings.HasPrefix(name, "runtime."), strings.HasPrefix(name, "internal/"):
		case strings.HasPrefix(name, "main.") && origin != "":
			return origin + ", called from " + line
		case strings.HasPrefix(name, "main."):
			return line
		case origin == "":
			origin = line
		}
	}
	return origin
}
