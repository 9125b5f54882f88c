// Package master plans a MapReduce job, hands its tasks to workers and commits its
// output. It reaches the cluster only through package amsdk, as any other framework
// would, and runs none of the job's code.
package master

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/amsdk/mr/advice"
	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/access"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/memo"
	"github.com/bobbin-run/bobbin/mapreduce/job"
)

const (
	// exitGrace is how long workers get to exit by themselves, so that the
	// report shows them as completed and not as killed.
	exitGrace = 2 * time.Second
	// cleanTimeout is how long a master that is told to stop may still use the output's store.
	cleanTimeout = 10 * time.Second
)

// Run is the main function of a job's master, whose standard input is a
// [job.Spec]. Ending ctx aborts the job. The job's own failure is not an error
// here: it goes to the ResourceManager as the verdict.
func Run(ctx context.Context) error {
	spec, err := job.Decode(os.Stdin)
	if err != nil {
		return err
	}
	self, err := amsdk.Self()
	if err != nil {
		return err
	}
	// The way to the output outlasts ctx a little, to finish a commit that is under way and to clean up.
	storeCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(cleanTimeout, cancel) })()

	var output *committer
	// A worker is part of its node's binary, and an older one would ignore some of what its task says.
	options := amsdk.Options{MinFeatureLevel: protocol.FeatureLevel}
	err = amsdk.Run(ctx, options, func(ctx context.Context, link *amsdk.Master) (err error) {
		defer func() {
			if err != nil {
				err = reworded{err, spec.Language}
			}
		}()
		d, err := newDriver(ctx, link, self, spec)
		if err != nil {
			return err
		}
		if spec.Explain || spec.Transfer.Output {
			return d.runWithoutStaging(ctx)
		}
		output = newCommitter(ctx, storeCtx, d)
		return output.run(ctx)
	})
	if output != nil {
		output.close(err == nil)
	}
	return err
}

// reworded is an error in the terms of the job's language.
type reworded struct {
	error
	language string
}

func (r reworded) Error() string { return advice.In(r.language, r.error.Error()) }
func (r reworded) Unwrap() error { return r.error }

// A driver takes a job from its inputs to its verdict, in one master.
type driver struct {
	link  *amsdk.Master
	self  *amsdk.Container
	spec  job.Spec
	saved map[string][]byte // what earlier masters have stored with the ResourceManager
}

func newDriver(ctx context.Context, link *amsdk.Master, self *amsdk.Container, spec job.Spec) (d *driver, err error) {
	d = &driver{link: link, self: self, spec: spec}
	if link.Attempt().Number > 1 {
		d.saved, err = link.Saved(ctx)
	}
	return d, err
}

// runWithoutStaging is for a job that is only explained, or whose output the client downloads.
func (d *driver) runWithoutStaging(ctx context.Context) error {
	if err := d.checkSameDisk(ctx); err != nil {
		return err
	}
	if d.spec.ChecksOutput() {
		if _, err := d.spec.Target().Survey(access.Files(ctx, d.self)); err != nil {
			return err
		}
	}
	if d.spec.Explain {
		return d.runJob(ctx, inheritance{}, func(_ context.Context, m master) error { return m.pool.work.printPlan(os.Stdout) })
	}
	past, err := inherit(d.saved) // It has no staged files, so the tasks that write output run again.
	if err != nil {
		return err
	}
	return d.runJob(ctx, past, d.commitDownload)
}

// runJob calls conclude once the work has gone well.
func (d *driver) runJob(ctx context.Context, past inheritance, conclude func(context.Context, master) error) error {
	link, self, spec := d.link, d.self, d.spec
	fsys, err := access.Inputs(ctx, self, spec)
	if err != nil {
		return err
	}
	inputs, err := spec.ListInputs(fsys)
	if err != nil {
		return err
	}
	var reuser *reuser
	var noReuse string
	if spec.Incremental {
		if err := checkReadable(fsys, inputs); err != nil {
			return err
		}
		if reuser, err = newReuser(ctx, memo.Store(self.Client), spec, inputs); err != nil {
			noReuse = err.Error()
		} else if !spec.Explain {
			defer reuser.leaveNote(ctx, spec)
		}
	}
	cluster, err := newCluster(link, spec)
	if err != nil {
		return err
	}
	attempt := link.Attempt()
	nearby := findNearby(ctx, link, fsys, inputs)
	work, journal, err := past.resume(ctx, link.Save, cluster.workersIn(&attempt.Capacity), func(workers int) (*work, error) {
		w, err := newWork(spec, attempt.Number, inputs, workers, reuser)
		if err == nil {
			w.nearby, w.noReuse = nearby, noReuse
			w.placeSplits(0)
		}
		return w, err
	})
	if err != nil {
		return err
	}
	work.tracker.SetNodes(attempt.Nodes)
	cluster.placement = work.placement
	work.timeline = newTimeline(link.ReportTask)
	listener, err := self.Listen(ctx)
	if err != nil {
		return fmt.Errorf("listen for workers: %w", err)
	}
	calls, stop := serveTasks(listener)
	defer stop()
	stopJournal := journal.start(ctx)
	defer stopJournal()

	m := master{link, cluster, newPool(work, cluster, cluster.workersIn(nil)), calls}
	verdict := m.runUntilFinished(ctx)
	if verdict == nil {
		verdict = conclude(ctx, m)
	}
	ctx, cancel := context.WithTimeout(ctx, exitGrace)
	defer cancel()
	_ = m.runUntil(ctx, func() bool { return len(m.pool.leaving) == 0 }) // the cluster stops those that are late
	return verdict
}

// A master is the one goroutine that owns a job's pool.
type master struct {
	link    *amsdk.Master
	cluster *cluster
	pool    *pool
	calls   <-chan event
}

// runUntilFinished returns why the work cannot finish, if it cannot.
func (m master) runUntilFinished(ctx context.Context) error {
	if err := m.runUntil(ctx, m.pool.work.finished); err != nil {
		return err
	}
	return m.pool.work.err
}

func (m master) runUntil(ctx context.Context, done func() bool) error {
	m.pool.setTime(time.Now())
	for {
		m.pool.work.reuseReady(ctx)
		var alarm <-chan time.Time
		if wake := m.pool.balance(); !wake.IsZero() {
			alarm = time.After(time.Until(wake))
		}
		m.link.SetProgress(m.pool.work.progress())
		if done() {
			return nil
		}
		select {
		case e, ok := <-m.link.Events():
			if !ok {
				return errors.Join(errors.New("the master's attempt is over"), m.link.Err())
			}
			m.pool.setTime(time.Now())
			m.cluster.apply(e, m.pool)
		case call := <-m.calls:
			m.pool.setTime(time.Now())
			call(m.pool)
		case <-alarm:
			m.pool.setTime(time.Now())
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// checkSameDisk fails if this node does not see the client's input files. It must
// come first, since any other step would fail there too, with a less helpful message.
func (d *driver) checkSameDisk(ctx context.Context) error {
	return d.spec.Transfer.CheckExpected(access.Files(ctx, d.self))
}
