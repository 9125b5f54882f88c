package master

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/retry"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/access"
	bobbinv1 "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const (
	// surveyKey holds a format byte and the [storage.Survey] of a job that overwrites.
	surveyKey    = "survey"
	surveyFormat = 1
	// publishedKey is saved between the commit and the cleaning up, which removes the commit's own record.
	publishedKey = "published"
	// cleanPatience is how long a job's success waits for a store in which there is still something to remove.
	cleanPatience = 2 * time.Minute
)

// A committer takes a job's files from its staging folder to its output.
//
// The ResourceManager puts a kill and the commit in one order, and the transaction
// keeps the commit's state in the store. So whichever master gives the verdict,
// that agrees with what users find.
type committer struct {
	*driver
	output      *storage.Transaction
	stopRenewal func()
	progress    *bobbinv1.Progress // the latest, to which a reason for waiting is added
	begun       bool               // the commit has begun, so the staged files must outlive this master
	skipClean   bool               // cleaning up is done already, or would be of no use
}

// newCommitter reaches the store until storeCtx ends.
func newCommitter(ctx, storeCtx context.Context, d *driver) *committer {
	owner := storage.Owner{
		Name:      d.self.ID,
		Successor: d.link.Attempt().Number > 1,
		HasEnded:  func(master string) (bool, bool) { return hasEnded(ctx, d.link, master) },
	}
	target := d.spec.Target()
	if saved := d.saved[surveyKey]; saved != nil {
		target.Before = saved[1:]
	}
	return &committer{
		driver:      d,
		output:      access.Transaction(storeCtx, d.self, target, owner),
		stopRenewal: func() {},
		progress:    &bobbinv1.Progress{},
	}
}

// hasEnded says whether the application of another master has ended.
func hasEnded(ctx context.Context, link *amsdk.Master, master string) (ended, known bool) {
	id, err := ids.ParseContainer(master)
	if err != nil {
		return false, false // It is a client that downloads.
	}
	ended, known, err = link.HasEnded(ctx, id.Application.String())
	return ended, known || err != nil // Without an answer, its files stay.
}

// run does the job from wherever earlier masters got to, and returns the verdict.
func (c *committer) run(ctx context.Context) error {
	if c.saved[publishedKey] == nil {
		if err := c.publish(ctx); err != nil {
			return err
		}
		if err := c.link.Save(ctx, publishedKey, []byte{1}); err != nil {
			return nil //nolint:nilerr // The job has succeeded. Cleaning up must now wait for the verdict.
		}
	}
	ctx, cancel := context.WithTimeout(ctx, cleanPatience)
	defer cancel()
	c.stopRenewal()
	c.skipClean = c.persist(ctx, c.output.Clean) == nil
	return nil
}

func (c *committer) publish(ctx context.Context) error {
	// A commit that has begun goes before every check of the input, which may have changed since.
	first := c.link.Attempt().Number == 1
	if first {
		if err := c.checkSameDisk(ctx); err != nil {
			c.skipClean = true // The staging folder's path is that of another machine.
			return err
		}
	}
	if err := c.begin(ctx, first); err != nil {
		return err
	}
	if c.begun {
		return c.commit(ctx, nil)
	}
	past, err := inherit(c.saved)
	if err == nil && !first {
		if err = c.checkSameDisk(ctx); err == nil {
			past.staged, err = c.staged(ctx)
		}
	}
	if err != nil {
		return err
	}
	return c.runJob(ctx, past, c.conclude)
}

// begin starts the transaction. The first master does not wait for a store that is away, whose address may be mistyped.
func (c *committer) begin(ctx context.Context, first bool) error {
	var err error
	_ = c.persist(ctx, func() error {
		c.begun, err = c.output.Begin()
		if first && errors.Is(err, storage.ErrUnavailable) {
			c.skipClean = true // That would fail too, and as slowly.
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	c.stopRenewal = c.output.KeepAlive()
	if c.spec.Overwrite && !c.begun && c.saved[surveyKey] == nil {
		if err := c.link.Save(ctx, surveyKey, append([]byte{surveyFormat}, c.output.Before()...)); err != nil {
			slog.Warn("if this master dies, the next will overwrite what has been added to the output until then", "error", err)
		}
	}
	return nil
}

// conclude runs again the tasks whose finished files have been damaged, and commits.
func (c *committer) conclude(ctx context.Context, m master) error {
	work := m.pool.work
	for round := 1; ; round++ {
		c.progress = work.progress()
		staged, err := c.staged(ctx)
		if err != nil {
			return err
		}
		if round >= c.spec.MaxAttempts || !work.dropDamaged(staged) {
			parts, err := work.parts(staged)
			if err != nil {
				return err
			}
			return c.commit(ctx, parts)
		}
		if err := m.runUntilFinished(ctx); err != nil {
			return err
		}
	}
}

func (c *committer) staged(ctx context.Context) (staged stagedFiles, err error) {
	err = c.persist(ctx, func() error {
		parts, err := c.output.Staged()
		staged = byAttempt(parts)
		return err
	})
	return staged, err
}

func (c *committer) commit(ctx context.Context, parts []storage.Part) (err error) {
	for range (retry.Backoff{First: time.Second, Longest: time.Second}).Tries(ctx) {
		if err = c.link.BeginCommit(ctx); connect.CodeOf(err) != connect.CodeInternal {
			break
		}
		c.report(err) // The ResourceManager's disk may be full.
	}
	if err != nil {
		return err
	}
	c.begun = true
	return c.persist(ctx, func() error { return c.output.Commit(parts) })
}

// persist is [storage.Persist], and tells those who watch the job why it waits.
func (c *committer) persist(ctx context.Context, step func() error) error {
	waited := false
	err := storage.Persist(ctx, func(reason error) {
		waited = true
		c.report(reason)
	}, step)
	if waited {
		c.link.SetProgress(c.progress)
	}
	return err
}

func (c *committer) report(reason error) {
	slog.Warn("the output has to wait", "reason", reason)
	progress := proto.CloneOf(c.progress)
	progress.Status = fmt.Sprintf("waiting to write the output: %.200s", strings.ToValidUTF8(reason.Error(), "?"))
	c.link.SetProgress(progress)
}

// close cleans up as far as is safe. Without a verdict another master may follow, and needs a commit that has begun.
func (c *committer) close(hasVerdict bool) {
	c.stopRenewal()
	var err error
	switch {
	case c.skipClean:
	case hasVerdict:
		err = c.output.Clean()
	case !c.begun:
		err = c.output.Abort()
	}
	if err != nil {
		slog.Warn("the staging folder stays until the next job on this output", "folder", c.spec.Staging, "error", err)
	}
}

// commitDownload needs no transaction: the output is published by the verdict that names it.
func (d *driver) commitDownload(ctx context.Context, m master) error {
	work, download := m.pool.work, access.Download(ctx, d.self)
	for _, s := range work.stages {
		for _, result := range s.results {
			if err := download.Add(result.file, result.GetParcel()); err != nil {
				return err
			}
		}
	}
	parts, err := work.parts(byAttempt(download.Staged()))
	if err == nil {
		work.result, err = download.Commit(parts)
	}
	return err
}
