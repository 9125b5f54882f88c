package runcmd

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/packfile"
	"github.com/bobbin-run/bobbin/internal/tempdir"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// newDestination returns a folder on this machine to download an output to. Call it
// before waiting for the job, so that no file that appears there meanwhile is overwritten.
func newDestination(path string, overwrite bool) (to storage.Target, err error) {
	if err := checkReplaceable(path); err != nil {
		return to, err
	}
	to = storage.Target{Path: path, Staging: storage.NewStaging(path), Overwrite: overwrite}
	to.Before, err = to.Survey(storage.Local{})
	return to, err
}

func localTransaction(target storage.Target) *storage.Transaction {
	return storage.NewTransaction(storage.ByRename(storage.Local{}), target, storage.Owner{Name: "client"})
}

// download puts an application's output at the destination, whole or not at all.
func (inv *invocation) download(ctx context.Context, c *client.Client, report *pb.ApplicationReport, to storage.Target) (err error) {
	if digest := report.GetProgress().GetResult(); digest != "" {
		err = inv.downloadPackfile(blobs{ctx: ctx, client: c, application: report.Id}, digest, to)
	} else {
		err = inv.downloadFolders(ctx, c, report.Id, to)
	}
	if connect.CodeOf(err) == connect.CodeNotFound {
		return fmt.Errorf("the output of %s is gone: it was fetched before, or has expired (timeouts.unused_blob)", report.Id)
	} else if err != nil {
		return cmp.Or(context.Cause(ctx), fmt.Errorf("download the output: %w", err))
	}
	return nil
}

func (inv *invocation) downloadPackfile(store blobs, digest string, to storage.Target) error {
	files, err := packfile.Load(store, digest)
	if err != nil {
		return err
	}
	return inv.commitDownload(to, func(output storage.Output) ([]storage.Part, error) {
		store.meter = inv.startMeter("Downloading", len(files.Files), files.Size())
		defer store.meter.stop()
		return files.Unpack(store, output)
	})
}

// commitDownload heeds an interrupt only while fill reads from the cluster, and so never within the commit.
func (inv *invocation) commitDownload(to storage.Target, fill func(storage.Output) ([]storage.Part, error)) error {
	defer noteDownload(to)()
	output := localTransaction(to)
	defer func() {
		if err := output.Clean(); err != nil { // That does not change whether the output is there.
			inv.Console.Note("%s could not be removed: %v", to.Staging, err)
		}
	}()
	if _, err := output.Begin(); err != nil {
		return err
	}
	defer output.KeepAlive()()
	parts, err := fill(output)
	if err != nil {
		return err
	}
	return output.Commit(parts)
}

// While it downloads, a command holds a temporary folder with a note of where it
// writes. A folder that nobody holds is that of a command that was killed.
const (
	downloadPrefix = "bobbin-download-"
	downloadNote   = "target" // the output's path and that of the staging folder, with a NUL between
)

// noteDownload does its best. Without the note, a later job on the same output cleans up.
func noteDownload(target storage.Target) (remove func()) {
	dir, err := tempdir.New(downloadPrefix)
	if err != nil {
		return func() {}
	}
	_ = os.WriteFile(filepath.Join(dir.Path, downloadNote), []byte(target.Path+"\x00"+target.Staging), 0o600)
	return func() { _ = dir.Remove() }
}

// sweepDownloads removes what this user's killed downloads have left, and puts back an old
// output that one had set aside. It reports nothing: that is no fault of the command that runs now.
func sweepDownloads() {
	for dir := range tempdir.Abandoned(downloadPrefix) {
		note, _ := os.ReadFile(filepath.Join(dir.Path, downloadNote))
		path, staging, _ := strings.Cut(string(note), "\x00")
		if target := (storage.Target{Path: path, Staging: staging, Overwrite: true}); target.HasOwnStaging() {
			_ = localTransaction(target).Clean()
		}
		_ = dir.Remove()
	}
}
