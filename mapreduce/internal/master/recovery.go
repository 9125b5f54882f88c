package master

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"

	"github.com/bobbin-run/bobbin/mapreduce/internal/master/tracker"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

const journalFormat = 1

// An inheritance is the journal and the staged files that earlier masters left. The first master's is empty.
type inheritance struct {
	saved   map[string][]byte
	records []*mapreducev1.Record
	stream  []byte // that holds the records
	staged  stagedFiles
}

// inherit reads the journal among what earlier masters saved.
func inherit(saved map[string][]byte) (inheritance, error) {
	past := inheritance{saved: saved}
	past.records, past.stream = readJournal(saved)
	if format := past.opening().GetFormat(); format > journalFormat {
		return past, fmt.Errorf("the job's journal has format %d and this node reads format %d: run one version of bobbin on all nodes",
			format, journalFormat)
	}
	return past, nil
}

func (past inheritance) opening() *mapreducev1.Opening {
	if len(past.records) == 0 {
		return nil
	}
	return past.records[0].GetOpening()
}

// resume returns the job's work, as far on as earlier masters got, and the journal
// that it writes to. The function divide makes new work for a number of workers.
func (past inheritance) resume(
	ctx context.Context, save saveFunc, workers int, divide func(workers int) (*work, error),
) (*work, *journal, error) {
	workers = cmp.Or(int(past.opening().GetWorkers()), workers)
	w, err := divide(workers)
	if err == nil && len(past.records) > 0 {
		if fits := w.restore(past.records[1:], past.staged); !fits {
			slog.Warn("the job starts over, since its input has changed")
			past.stream = nil
			w, err = divide(workers)
		}
	}
	if err != nil {
		return nil, nil, err
	}
	j, err := openJournal(ctx, save, past.saved, past.stream)
	if err != nil {
		return nil, nil, err
	}
	if len(past.stream) == 0 {
		opening := &mapreducev1.Opening{Format: journalFormat, Workers: int64(workers)}
		j.add(&mapreducev1.Record{Kind: &mapreducev1.Record_Opening{Opening: opening}})
	}
	w.record = j.add
	return w, j, nil
}

func (w *work) recordWin(a *assignment, result *mapreducev1.Result) {
	win := &mapreducev1.Win{Stage: int32(a.Stage), Index: int32(a.Index), Node: a.Node, Container: a.container, Result: result}
	if a.Stage == planning {
		win.Division = w.division()
	}
	w.record(&mapreducev1.Record{Kind: &mapreducev1.Record_Win{Win: win}})
}

// restore replays the finished tasks of earlier masters, and reports whether they belong to
// the same division of the input. A map output that has been lost since is noticed when it is read.
func (w *work) restore(records []*mapreducev1.Record, staged stagedFiles) bool {
	for _, record := range records {
		win := record.GetWin()
		a := tracker.Attempt{ID: win.GetResult().GetAttempt(), Stage: int(win.GetStage()), Index: int(win.GetIndex()), Node: win.GetNode()}
		if !w.tracker.Restore(a) {
			return false
		}
		w.accept(a, win.Container, win.Result)
		if a.Stage == planning && !bytes.Equal(win.Division, w.division()) {
			return false
		}
	}
	w.dropDamaged(staged)
	for _, status := range w.tracker.Status()[firstStage:] {
		w.recovered += status.Done
	}
	return true
}

// division is a digest of what each task reads, down to the versions of the files.
func (w *work) division() []byte {
	digest := sha256.New()
	fmt.Fprint(digest, w.reducers)
	for _, split := range w.splits {
		for _, piece := range split {
			fmt.Fprintf(digest, " %q %d %d %d", piece.Path, piece.Size, piece.Start, piece.End)
			if piece.Version != nil {
				fmt.Fprintf(digest, " %#v", *piece.Version)
			}
		}
		fmt.Fprintln(digest)
	}
	return digest.Sum(nil)
}
