package core

import (
	"slices"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/rm/internal/refusal"
)

// maxBlobs bounds an application's blobs, those of its submission included.
const maxBlobs = 10_000

// MayAddBlob says why a container may not add a blob to its application, if it may not.
func (c *Core) MayAddBlob(id ids.Container) error {
	app, err := c.Application(id.Application.String())
	switch {
	case err == nil && c.Recovering() && app.Container(id.String()) == nil && app.Over(id):
		return refusal.Unavailable.Errorf("the ResourceManager has restarted, and waits for the node of %v", id)
	case err != nil || app.Over(id):
		return refusal.Forbidden.Errorf("%v has ended, or is being stopped", id)
	case len(app.Submission().Blobs) >= maxBlobs:
		return refusal.OverLimit.Errorf("an application may have at most %d blobs, its tasks' outputs included", maxBlobs)
	}
	return nil
}

// AddBlob lets an application use a blob that one of its containers has stored.
// The caller must not acknowledge it before the next Writes are stored.
func (c *Core) AddBlob(id ids.Container, digest string) error {
	if err := c.MayAddBlob(id); err != nil {
		return err
	}
	app := c.apps[id.Application.String()]
	if submission := app.record.Submission; !slices.Contains(submission.Blobs, digest) {
		// Other goroutines may hold the old slice. Appending changes nothing within its length.
		submission.Blobs = append(submission.Blobs, digest)
		app.record.AddedBlobs++
		c.save(app)
	}
	c.dependOn(app)
	return nil
}
