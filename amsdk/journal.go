package amsdk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	// The key of a journal's page is runnerPrefix, the format's version and the page's number.
	runnerPrefix   = "runner/"
	plainPrefix    = runnerPrefix + "1/" // JSON lines, of results only
	deflatedPrefix = runnerPrefix + "2/" // the pages of a [Log]

	// maxJournal leaves the rest of the checkpoint to the master's own code.
	maxJournal = 14 << 20
	// overflowMark replaces the first page of a journal that has run out of room.
	overflowMark = "full"
)

var errOverflowed = fmt.Errorf("the master was restarted and cannot resume: its tasks' results had outgrown their %v "+
	"of the checkpoint; return large results as outputs, and not as captured standard output", Bytes(maxJournal))

// An entry is the end of one try. Unless another try follows, it is also the task's result.
type entry struct {
	Task      string `json:"task"`
	Tries     int    `json:"tries"`
	Container string `json:"in,omitempty"`

	// Again means that another try follows. The counts are those that it starts with.
	Again    bool `json:"again,omitempty"`
	Failures int  `json:"failures,omitempty"`
	Losses   int  `json:"losses,omitempty"`

	Node     string     `json:"on,omitempty"`
	Reason   ExitReason `json:"reason,omitempty"`
	ExitCode int32      `json:"code,omitempty"`
	Output   string     `json:"output,omitempty"`
	Stdout   []byte     `json:"stdout,omitempty"`
	Err      string     `json:"error,omitempty"`
}

// A journal is the runner's log.
//
// Once it runs out of room it records no more, and no later attempt can resume: with
// a part of the record missing, that attempt could repeat tasks or confuse them.
type journal struct {
	log *Log[entry]
	// firstKey names the first page that earlier attempts saved.
	firstKey   string
	overflowed bool
}

// load returns the entries that earlier attempts have saved, in order.
func (j *journal) load(m *Master, saved map[string][]byte) (entries []entry, err error) {
	j.log = &Log[entry]{master: m, prefix: deflatedPrefix, limit: maxJournal}
	for _, key := range slices.Sorted(maps.Keys(saved)) {
		switch {
		case !strings.HasPrefix(key, runnerPrefix), key == countsKey:
			continue
		case string(saved[key]) == overflowMark:
			return nil, errOverflowed
		case strings.HasPrefix(key, plainPrefix):
			entries, err = appendDecoded(entries, strings.NewReader(string(saved[key])))
		case strings.HasPrefix(key, deflatedPrefix):
			entries, err = j.log.appendPage(entries, saved[key])
		default:
			err = errors.New("a newer one wrote it")
		}
		if err != nil {
			return nil, fmt.Errorf("the checkpoint %q is not in a format that this runner reads: %w", key, err)
		}
		j.firstKey = cmp.Or(j.firstKey, key)
	}
	return entries, nil
}

// record returns once the entries are durable, or the journal is marked as overflowed.
func (j *journal) record(ctx context.Context, entries []entry) error {
	if j.overflowed {
		return nil
	}
	err := j.log.Append(ctx, entries...)
	if errors.Is(err, ErrLogFull) {
		j.overflowed = true
		err = j.log.master.Save(ctx, cmp.Or(j.firstKey, j.log.key(0)), []byte(overflowMark))
	}
	if err != nil {
		return fmt.Errorf("record the results of tasks: %w", err)
	}
	return nil
}
