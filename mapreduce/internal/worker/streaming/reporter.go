package streaming

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/mapreduce/internal/worker/task"
)

const (
	counterPrefix = "reporter:counter:"
	statusPrefix  = "reporter:status:"
	failedPrefix  = "reporter:failed:" // from checkFunction
	maxStatus     = 200
	maxStderrTail = 2000
)

// A reporter reads the standard error of an attempt's programs. While one runs,
// only the goroutine in read touches it.
type reporter struct {
	log      io.Writer
	progress *task.Progress
	counters map[string]abi.Total // by group, a zero byte and name
	last     []byte               // ends with the latest program's last lines
	failed   *failedCommand       // in the latest program's pipelines, the first that was reported
}

// A failedCommand is one of a [watchedLine].
type failedCommand struct{ number, status int }

func (r *reporter) read(stderr *bufio.Reader) {
	for atLineStart := true; ; {
		text, err := stderr.ReadSlice('\n')
		long := errors.Is(err, bufio.ErrBufferFull)
		applied := atLineStart && r.apply(bytes.TrimRight(text, "\r\n"))
		if !applied {
			_, _ = r.log.Write(text) // a task does not fail for its log
			r.last = append(r.last, text...)
			if len(r.last) > 2*maxStderrTail {
				r.last = slices.Delete(r.last, 0, len(r.last)-maxStderrTail)
			}
		}
		atLineStart = !long
		if err != nil && !long {
			return
		}
	}
}

// apply sets the status, notes the failed command or adds to the counter that a line names.
// It returns false if the line is no well-formed request.
func (r *reporter) apply(line []byte) bool {
	if status, ok := bytes.CutPrefix(line, []byte(statusPrefix)); ok {
		r.progress.SetStatus(strings.ToValidUTF8(string(status[:min(len(status), maxStatus)]), ""))
		return true
	}
	if report, ok := bytes.CutPrefix(line, []byte(failedPrefix)); ok {
		var failed failedCommand
		_, err := fmt.Sscanf(string(report), "%d,%d", &failed.number, &failed.status)
		if err == nil && r.failed == nil {
			r.failed = &failed
		}
		return err == nil
	}
	counter, ok := bytes.CutPrefix(line, []byte(counterPrefix))
	if !ok {
		return false
	}
	fields := strings.Split(strings.TrimSpace(string(counter)), ",")
	if len(fields) != 3 {
		return false
	}
	n, err := strconv.ParseInt(strings.TrimSpace(fields[2]), 10, 64)
	if err != nil {
		return false
	}
	if r.counters == nil {
		r.counters = map[string]abi.Total{}
	}
	// One past the limit is enough for the host to refuse them.
	if len(r.counters) <= abi.MaxCounters {
		name := fields[0] + "\x00" + fields[1]
		r.counters[name] = r.counters[name].Plus(abi.Total{Value: n})
	}
	r.progress.Step()
	return true
}

func (r *reporter) batch() (batch []byte) {
	for _, name := range slices.Sorted(maps.Keys(r.counters)) {
		batch = abi.AppendRecord(batch, []byte(name), r.counters[name].Encode())
	}
	return batch
}

// lastOutput returns the last status and the end of standard error, for a failure's message.
func (r *reporter) lastOutput() (text string) {
	if status := r.progress.Snapshot().Status; status != "" {
		text = "\n  last status: " + status
	}
	tail := r.last[max(0, len(r.last)-maxStderrTail):]
	if last := strings.TrimSpace(string(tail)); last != "" {
		text += "\n  standard error ends:\n    " + strings.ReplaceAll(last, "\n", "\n    ")
	}
	return text
}
