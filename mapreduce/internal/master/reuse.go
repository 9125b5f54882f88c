package master

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/internal/reuse"
	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/extsort"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/input"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/memo"
	"github.com/bobbin-run/bobbin/mapreduce/internal/master/tracker"
	"github.com/bobbin-run/bobbin/mapreduce/job"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// maxDamaged is how many kept results may turn out to be damaged before a run stops looking for more.
const maxDamaged = 3

// reuser is what an incremental run knows of earlier ones.
type reuser struct {
	store          reuse.Client
	settings, plan []byte    // digests
	listed         time.Time // when the input's versions were read
	// last is empty if there was no earlier run. next is this run, for the one after.
	last, next *mapreducev1.LastRun

	// lookedUp holds the stages whose waiting tasks have been looked up, since their input last changed.
	lookedUp map[int]bool
	// toCopy holds, by key, the kept results with files that a worker must copy to the output.
	toCopy  map[string]*mapreducev1.Result
	damaged map[string]bool // by key
}

// newReuser returns why a job can reuse nothing, if it cannot.
func newReuser(ctx context.Context, store reuse.Client, spec job.Spec, files []input.File) (*reuser, error) {
	if spec.Process != nil && spec.Process.Platform == "" && spec.Environment == nil {
		return nil, errors.New("the job runs the nodes' own interpreter, which may have changed")
	}
	r := &reuser{
		store: store, listed: time.Now(), last: &mapreducev1.LastRun{},
		next:     &mapreducev1.LastRun{Settings: settingsOf(spec), Files: map[string][]byte{}, Ranges: map[string]*mapreducev1.Ranges{}},
		lookedUp: map[int]bool{}, toCopy: map[string]*mapreducev1.Result{}, damaged: map[string]bool{},
	}
	r.settings = digestOfAll(r.next.Settings)
	for _, f := range files[:min(len(files), input.MaxSplits)] {
		r.next.Files[strings.ToValidUTF8(f.Path, "?")] = versionOf(f, r.listed)[:8]
	}
	notes, err := store.Notes(ctx, []string{lastRunKey(spec)})
	if err != nil {
		return nil, errors.New(rpc.Message(err))
	}
	_ = proto.Unmarshal(notes[0], r.last) // Without it, only the division may differ.
	return r, nil
}

func lastRunKey(spec job.Spec) string { return hex.EncodeToString(digestOf("last run", spec.Name)) }

// leaveNote tells the next run of the job about this one, if there is room.
func (r *reuser) leaveNote(ctx context.Context, spec job.Spec) {
	note, err := proto.Marshal(r.next)
	if err == nil {
		err = r.store.Put(ctx, lastRunKey(spec), "", note, 0, func() io.Reader { return strings.NewReader("") })
	}
	if err != nil && ctx.Err() == nil {
		slog.Warn("the next run will not be able to say what has changed", "error", rpc.Message(err))
	}
}

// checkReadable fails for an input that the user can list and no longer read. No task may open it, if all are reused.
func checkReadable(fsys storage.FS, files []input.File) error {
	var checks errgroup.Group
	checks.SetLimit(32)
	for _, f := range files {
		if f.Version.Fingerprint != 0 { // Taking that has read it.
			continue
		}
		checks.Go(func() error {
			file, err := f.Open(fsys)
			if err != nil {
				return fmt.Errorf("read the input %s: %w", f.Path, err)
			}
			defer file.Close()
			if _, err := file.ReadAt(make([]byte, min(f.Size, 1)), 0); err != nil && !errors.Is(err, io.EOF) {
				return fmt.Errorf("read the input %s: %w", f.Path, err)
			}
			return nil
		})
	}
	return checks.Wait()
}

// steadyReducers keeps the last run's number while that is near the best, since another would change every task.
func (r *reuser) steadyReducers(best int) int {
	const tolerance = 4
	if last := int(r.last.Reducers); last*tolerance >= best && last <= best*tolerance {
		return last
	}
	return best
}

// steadyBounds likewise keeps the last run's ranges, unless one has become twice as heavy as it need be.
func (r *reuser) steadyBounds(name string, samples []extsort.Sample, best [][]byte, partitions int) [][]byte {
	last := r.last.Ranges[name]
	comparable := last != nil && int(r.last.Reducers) == partitions && bytes.Equal(digestOfAll(r.last.Settings), r.settings)
	if comparable && extsort.Heaviest(samples, last.Bounds) <= 2*extsort.Heaviest(samples, best) {
		best = append([][]byte{}, last.Bounds...)
	}
	r.next.Ranges[name] = &mapreducev1.Ranges{Bounds: best}
	return best
}

// repeatsSteps reports whether a plan runs steps twice and needs the same from both, as those of the first release do.
func repeatsSteps(plan abi.Plan) bool {
	return slices.ContainsFunc(plan.Stages, func(s abi.Stage) bool { return s.Repeats && s.Sink.Format != abi.Sample })
}

// reuseReady finishes each task that could start now and has a kept result, and then those that wait for them.
func (w *work) reuseReady(ctx context.Context) {
	r := w.reuse
	for again := r != nil; again && w.err == nil && len(r.damaged) < maxDamaged && !repeatsSteps(w.plan); {
		again = false
		ready := w.tracker.Ready()
		for _, stage := range slices.Sorted(maps.Keys(ready)) {
			if !r.lookedUp[stage] && !again {
				r.lookedUp[stage], again = true, true
				w.reuseTasks(ctx, stage, slices.Clone(ready[stage]))
			}
		}
	}
}

func (w *work) reuseTasks(ctx context.Context, stage int, waiting []int) {
	r := w.reuse
	var tasks []*assignment
	var keys []string
	for _, index := range slices.Backward(waiting) {
		a := w.describe(tracker.Attempt{Stage: stage, Index: index}, "")
		key := a.task.Key
		if w.isIdle(a) {
			key = ""
		}
		tasks, keys = append(tasks, &assignment{Attempt: a.Attempt}), append(keys, key)
	}
	notes, err := r.store.Notes(ctx, slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return key == "" }))
	if err != nil {
		slog.Warn("tasks run, since their kept results are out of reach", "error", rpc.Message(err))
		return
	}
	for i, a := range tasks {
		result := &mapreducev1.Result{Skipped: keys[i] == ""}
		if !result.Skipped {
			note := notes[0]
			notes = notes[1:]
			if note == nil || r.damaged[keys[i]] || proto.Unmarshal(note, result) != nil {
				continue
			}
			result.Reused = true
		}
		writesFiles := slices.ContainsFunc(result.GetMemo().GetFiles(), func(f *mapreducev1.MemoFile) bool { return !f.MapOutput })
		if writesFiles && !w.spec.Explain {
			r.toCopy[keys[i]] = result
			continue
		}
		if w.err == nil {
			a.Attempt = w.tracker.Reuse(stage, a.Index, memo.Node)
			result.Attempt = a.ID
			w.win(a, result)
		}
	}
}

// inputChanged has the readers of a stage looked up again.
func (w *work) inputChanged(stage int) {
	if w.reuse != nil {
		maps.DeleteFunc(w.reuse.lookedUp, func(reader int, _ bool) bool { return slices.Contains(w.stages[reader].parents, stage) })
	}
}

// distrust takes back all reused map outputs, after one could not be read.
// Others may have gone with it. Those that are still kept are found again.
func (w *work) distrust(unreadable *mapreducev1.Result) {
	if w.reuse != nil {
		w.reuse.damaged[unreadable.GetMemo().GetKey()] = true
		clear(w.reuse.lookedUp)
		clear(w.reuse.toCopy)
	}
	for stage := range w.stages {
		for index, result := range w.stages[stage].results {
			if result.GetReused() {
				w.tracker.Forget(stage, index)
			}
		}
	}
}
