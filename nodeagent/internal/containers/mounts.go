package containers

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/nodeagent/internal/files"
	"github.com/bobbin-run/bobbin/nodeagent/internal/localize"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/sandbox"
)

func (c *Container) unpackImage(ctx context.Context) (err error) {
	layers := c.launch.GetImage().GetLayers()
	if layers == nil {
		return nil
	}
	defer addTime(&c.fetching, time.Now())
	ctx, cancel := context.WithTimeoutCause(ctx, fetchTimeout, errSlowFetch)
	defer cancel()
	if c.image, err = c.m.config.Localizer.Image(ctx, localize.Source{User: c.user, Open: c.openBlob}, layers); err != nil {
		return fmt.Errorf("unpack the image: %w", err)
	}
	return nil
}

// addFileTree gives a task its image, its mounts and its folder for output.
func (c *Container) addFileTree(task *sandbox.Task) (err error) {
	task.WorkPaths = map[string]string{}
	if c.image != nil {
		task.Image = &sandbox.Image{Dir: c.image.Dir, StartIn: c.launch.GetImage().GetStartIn()}
		task.WorkPaths["BOBBIN_WORK"] = "."
	}
	if slices.Contains(c.launch.GetOutputs(), protocol.OutputFolder) {
		task.WorkPaths["BOBBIN_OUTPUT"] = protocol.OutputFolder
		if err := os.MkdirAll(filepath.Join(sandbox.WorkDir(c.dir()), protocol.OutputFolder), 0o700); err != nil {
			return err
		}
	}
	if protocol.HasMounts(c.launch) {
		c.mountedUnder = c.app.currentPolicy()
		task.Shared, err = files.Mounts(c.launch, c.mountedUnder, c.m.config.Private)
	}
	return err
}

// guardMounts stops the container once it has a path mounted that is no longer granted. It returns when ctx ends.
func (c *Container) guardMounts(ctx context.Context, launch *pb.Launch, policy *pb.Policy) {
	ticker := time.NewTicker(policyLife / 2)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		if err := files.Revoked(launch, policy, c.app.currentPolicy()); err != nil {
			c.Stop(pb.ExitReason_EXIT_REASON_KILLED, "it had a path mounted, and then "+err.Error())
			return
		}
	}
}
