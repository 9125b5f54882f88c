// Package master plans a MapReduce job, hands its tasks to workers and commits its
// output. It reaches the cluster only through package amsdk, as any other framework
// would, and runs none of the job's code.
package master

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/access"
	"github.com/bobbin-run/bobbin/mapreduce/job"
)

const (
	// farewell is how long workers get to exit by themselves, so that the
	// report shows them as completed and not as killed.
	farewell     = 2 * time.Second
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
	// The output outlasts ctx a little, to finish a commit that is under way and to clean up.
	patient, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(cleanTimeout, cancel) })()
	if spec.Explain {
		return amsdk.Run(ctx, amsdk.Options{}, func(ctx context.Context, link *amsdk.Master) error {
			if err := checkSameDisk(ctx, self, spec); err != nil {
				return err
			}
			return runJob(ctx, link, self, spec, inheritance{}, func(w *work) error { return w.describe(os.Stdout) })
		})
	}
	out := access.Output(patient, self, spec, self.ID)
	err = amsdk.Run(ctx, amsdk.Options{}, func(ctx context.Context, link *amsdk.Master) error {
		if err := checkSameDisk(ctx, self, spec); err != nil {
			return err
		}
		past, done, err := inherit(ctx, link, access.Files(ctx, self), spec.Target(self.ID), out)
		if done || err != nil {
			return err
		}
		return runJob(ctx, link, self, spec, past, func(w *work) error { return w.commit(out) })
	})

	// Only now, since until the verdict is in another master may need to learn that this one committed.
	clean := out.Clean
	if err != nil {
		clean = out.Abort
	}
	if err := clean(); err != nil {
		slog.Warn("the staging folder could not be removed", "folder", spec.Staging, "error", err)
	}
	return err
}

// runJob calls conclude once the work has gone well.
func runJob(ctx context.Context, link *amsdk.Master, self *amsdk.Container, spec job.Spec, past inheritance, conclude func(*work) error) error {
	fsys, err := access.Inputs(ctx, self, spec)
	if err != nil {
		return err
	}
	inputs, err := spec.ListInputs(fsys)
	if err != nil {
		return err
	}
	cluster, err := newCluster(link, spec)
	if err != nil {
		return err
	}
	attempt := link.Attempt()
	nearby := findNearby(ctx, link, fsys, inputs)
	work, journal, err := past.resume(ctx, link.Save, cluster.workersIn(&attempt.Capacity), func(workers int) (*work, error) {
		w, err := newWork(spec, attempt.Number, inputs, workers)
		if err == nil {
			w.nearby = nearby
			w.placeSplits()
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
	if err := m.runUntil(ctx, work.finished); err != nil {
		return err
	}
	verdict := work.err
	stopJournal()
	if verdict == nil {
		verdict = journal.beginCommit(ctx)
	}
	if verdict == nil {
		verdict = conclude(work)
	}
	ctx, cancel := context.WithTimeout(ctx, farewell)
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

func (m master) runUntil(ctx context.Context, done func() bool) error {
	m.pool.setTime(time.Now())
	for {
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

// checkSameDisk goes before all else, since on another disk whatever failed first would hide the cause.
func checkSameDisk(ctx context.Context, self *amsdk.Container, spec job.Spec) error {
	return spec.Transfer.CheckExpected(access.Files(ctx, self))
}
