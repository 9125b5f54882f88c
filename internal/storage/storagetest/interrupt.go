package storagetest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bobbin-run/bobbin/internal/storage"
)

// A Gate is what each request to a store passes through. It calls do or not, and returns
// nil, an error that matches [storage.ErrUnavailable] or [fs.ErrPermission], or that of a context.
type Gate func(request string, do func()) error

// Wire puts the gate before a server. It answers an outage with away, and a refusal with denied.
func (g Gate) Wire(server, away, denied Wire) Wire {
	return func(r *http.Request) (response *http.Response, err error) {
		fault := g(r.Method+" "+r.URL.String(), func() { response, err = server(r) }) //nolint:bodyclose // The caller closes it.
		switch {
		case errors.Is(fault, storage.ErrUnavailable):
			return away(r)
		case errors.Is(fault, fs.ErrPermission):
			return denied(r)
		case fault != nil:
			return nil, fault
		}
		return response, err
	}
}

// A Rig is an empty store that [Interrupt] can break.
type Rig struct {
	Store
	// Gated returns another way to the store, which works until ctx ends.
	Gated func(ctx context.Context, gate Gate) storage.Publisher
	// Unmarked allows an output without a marker during a commit, as in S3. Missing allows
	// no output at all in the place of an old one, as between two renames.
	Unmarked, Missing bool
}

// A fault is what happens to a commit at one of its requests.
type fault int

const (
	replaced  fault = iota // the master dies, and the job gets another
	killed                 // the job's last master dies
	cancelled              // the master is told to stop and calls Abort, and the job gets another
	outage                 // the store is away for far longer than one request is tried
	refused                // the store refuses this request, however often it is made
	misreport              // the request works, and its answer says that it failed
)

var faultNames = []string{"replaced", "killed", "cancelled", "outage", "refused", "misreport"}

// Interrupt stops a commit and its cleaning up at every request in turn, by every
// fault. The output must be wholly old or wholly new, and agree with the commit's
// result. The job's next master, or else the next job, must succeed and leave nothing.
func Interrupt(t *testing.T, fresh func(*testing.T) Rig) {
	for _, overwrite := range []bool{false, true} {
		for kind, name := range faultNames {
			t.Run(fmt.Sprintf("%s, overwrite %v", name, overwrite), func(t *testing.T) {
				t.Parallel()
				for step, reached := 1, true; reached && !t.Failed(); step++ {
					synctest.Test(t, func(t *testing.T) {
						tr := &trial{Rig: fresh(t), fault: fault(kind), step: step}
						reached = tr.run(t, overwrite)
					})
					if t.Failed() {
						t.Logf("that was with the fault at request %d", step)
					}
				}
			})
		}
	}
}

// A trial is one commit with one fault.
type trial struct {
	Rig
	fault fault
	step  int
	kill  context.CancelFunc

	mu       sync.Mutex
	requests int
	victim   string    // the request that met the fault
	struck   time.Time // when it did
}

const outageTime = time.Minute

func (tr *trial) gate(request string, do func()) error {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.requests++
	now := tr.requests == tr.step
	if now {
		tr.victim, tr.struck = request, time.Now()
	}
	switch {
	case tr.requests < tr.step:
	case tr.fault == replaced, tr.fault == killed, tr.fault == cancelled:
		tr.kill()
		return context.Canceled
	case tr.fault == outage && time.Since(tr.struck) < outageTime:
		return storage.ErrUnavailable
	case tr.fault == refused && request == tr.victim:
		return fs.ErrPermission
	case tr.fault == misreport && now:
		do()
		return fs.ErrPermission
	}
	do()
	return nil
}

// run reports whether the commit had as many requests as the fault needs.
func (tr *trial) run(t *testing.T, overwrite bool) (reached bool) {
	var before map[string]string
	if overwrite {
		before = Marked(oldFiles)
		Put(t, tr.FS, tr.Out(), before)
	}
	job := tr.Job("first", overwrite).Start(t, newFiles)

	ctx, kill := context.WithCancel(t.Context())
	defer kill()
	tr.kill = kill
	faulty := job.Through(tr.Gated(ctx, tr.gate))
	verdict := storage.Persist(ctx, func(error) {}, func() error { return faulty.Commit(job.Parts) })
	died := ctx.Err() != nil
	if !died {
		cleanErr := storage.Persist(ctx, func(error) {}, faulty.Clean)
		if tr.fault == outage {
			Must(t, errors.Join(verdict, cleanErr))
			tr.ExpectOnly(t, Marked(newFiles))
		}
	} else if tr.fault == cancelled {
		Must(t, job.Abort())
	}

	got := Contents(t, tr.FS, tr.Out())
	_, marked := got[storage.SuccessMarker]
	isNew, isOld := maps.Equal(got, Marked(newFiles)), maps.Equal(got, before)
	between := tr.Unmarked && !marked || tr.Missing && len(got) == 0
	if !isNew && !isOld && !between {
		t.Fatalf("after %q, the output is %q", tr.victim, got)
	}
	if !died && isNew != (verdict == nil) {
		t.Fatalf("after %q, the commit gave %v, and the output is %q", tr.victim, verdict, got)
	}

	if tr.fault == replaced || tr.fault == cancelled {
		tr.resume(t, job, verdict == nil)
	} else {
		tr.rerun(t, overwrite || isNew)
	}
	return tr.requests >= tr.step
}

// resume does as the job's next master would. committed is what the first has told the ResourceManager.
func (tr *trial) resume(t *testing.T, first *Job, committed bool) {
	next := tr.Successor(first, "second")
	if !committed {
		committing, err := next.Begin()
		Must(t, err)
		staged, err := next.Staged()
		Must(t, err)
		if committing {
			next.Parts = nil
		} else if len(staged) == 0 { // The first has aborted.
			next.Parts = nil
			next.Start(t, newFiles)
		}
		Must(t, next.Commit(next.Parts))
	}
	Must(t, next.Clean())
	tr.ExpectOnly(t, Marked(newFiles))
}

// rerun runs another job, which knows that the first has ended.
func (tr *trial) rerun(t *testing.T, overwrite bool) {
	next := tr.Job("next", overwrite, "first").Start(t, otherFiles)
	if got := Contents(t, tr.FS, tr.Out()); overwrite && !tr.Unmarked && len(got) == 0 {
		t.Errorf("after %q, the next job has not put the old output back", tr.victim)
	}
	Must(t, next.Finish(t))
	tr.ExpectOnly(t, Marked(otherFiles))
}
