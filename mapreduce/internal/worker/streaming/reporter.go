package streaming

import (
	"bufio"
	"bytes"
	"errors"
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
	maxStatus     = 200
	maxLastWords  = 2000
)

// A reporter reads the standard error of an attempt's programs. While one runs,
// only the goroutine in read touches it.
type reporter struct {
	log      io.Writer
	progress *task.Progress
	counters map[string]abi.Total // by the host's names
	last     []byte               // ends with the latest program's last lines
}

func (r *reporter) read(stderr *bufio.Reader) {
	for starts := true; ; {
		text, err := stderr.ReadSlice('\n')
		long := errors.Is(err, bufio.ErrBufferFull)
		if !starts || !r.obey(bytes.TrimRight(text, "\r\n")) {
			_, _ = r.log.Write(text) // a task does not fail for its log
			r.last = append(r.last, text...)
			if len(r.last) > 2*maxLastWords {
				r.last = slices.Delete(r.last, 0, len(r.last)-maxLastWords)
			}
		}
		starts = !long
		if err != nil && !long {
			return
		}
	}
}

// obey reports whether the line was a well-formed report.
func (r *reporter) obey(line []byte) bool {
	if status, ok := bytes.CutPrefix(line, []byte(statusPrefix)); ok {
		r.progress.SetStatus(strings.ToValidUTF8(string(status[:min(len(status), maxStatus)]), ""))
		return true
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

// lastWords is for the end of a failure's message.
func (r *reporter) lastWords() (text string) {
	if status := r.progress.Snapshot().Status; status != "" {
		text = "\n  last status: " + status
	}
	if last := strings.TrimSpace(string(r.last[max(0, len(r.last)-maxLastWords):])); last != "" {
		text += "\n  standard error ends:\n    " + strings.ReplaceAll(last, "\n", "\n    ")
	}
	return text
}
