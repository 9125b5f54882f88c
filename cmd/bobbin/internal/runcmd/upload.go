package runcmd

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/internal/human"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/packfile"
	"github.com/bobbin-run/bobbin/mapreduce"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// A localInput is what a master needs to list the inputs in a packfile just as it would on this disk.
type localInput struct {
	files   []mapreduce.InputFile // each once
	aliases map[string]string     // further paths to them
	folders []string
	size    int64
}

// listedFolders is this machine's disk, and remembers the folders that were listed.
type listedFolders struct {
	storage.Local
	paths []string
}

func (l *listedFolders) List(path string) ([]storage.Entry, error) {
	l.paths = append(l.paths, path)
	return l.Local.List(path)
}

func findLocalInput(inputs []mapreduce.Input) (localInput, error) {
	disk := &listedFolders{}
	found, err := mapreduce.WalkInputs(disk, inputs)
	if err != nil {
		return localInput{}, err
	}
	in := localInput{aliases: map[string]string{}, folders: disk.paths}
	index := mapreduce.NewFileIndex(disk)
	for i, file := range found {
		if first := index.Add(&found[i]); first == &found[i] {
			in.files = append(in.files, file)
		} else if first.Path != file.Path {
			in.aliases[file.Path] = first.Path
		}
	}
	err = mapreduce.Fingerprint(disk, in.files)
	for _, file := range in.files {
		in.size += file.Size
	}
	return in, err
}

// pack copies the listed version of each file to store, and also to progress.
func (in localInput) pack(ctx context.Context, store packfile.Store, progress io.Writer) (*packfile.Packfile, error) {
	packer, err := packfile.NewPacker(store)
	if err != nil {
		return nil, err
	}
	defer packer.Close()
	for _, file := range in.files {
		packer.Begin(file.Path)
		sum := sha256.New()
		if err := cmp.Or(context.Cause(ctx), copyFile(io.MultiWriter(packer, progress, sum), file)); err != nil {
			return nil, fmt.Errorf("upload %s: %w", file.Path, command.Cause(err))
		}
		packer.SetSum(hex.EncodeToString(sum.Sum(nil)))
	}
	p, err := packer.Finish()
	if err != nil {
		return nil, fmt.Errorf("upload the input: %w", err)
	}
	p.Folders, p.Aliases = in.folders, in.aliases
	return p, nil
}

func copyFile(to io.Writer, file mapreduce.InputFile) error {
	from, err := file.Open(storage.Local{})
	if err != nil {
		return err
	}
	defer from.Close()
	_, err = io.CopyN(to, io.NewSectionReader(from, 0, file.Size), file.Size)
	return err
}

// upload sends the inputs as a packfile, and returns its digest.
func (t *transfer) upload(ctx context.Context, c *client.Client, inputs []mapreduce.Input) (string, error) {
	in, err := findLocalInput(inputs)
	if err != nil {
		return "", err
	}
	if err := checkUpload(ctx, c, len(in.files), in.size); err != nil {
		return "", err
	}
	meter := t.inv.startMeter("Uploading", len(in.files), in.size)
	defer meter.stop()
	store := &outbox{blobs: blobs{ctx: ctx, client: c}, sent: &t.sent, renewed: time.Now()}
	p, err := in.pack(ctx, store, meter)
	if err != nil {
		return "", err
	}
	return p.Save(store)
}

func checkUpload(ctx context.Context, c *client.Client, files int, size int64) error {
	me, err := c.Service.Whoami(ctx, &pb.WhoamiRequest{})
	const advice = "put it in S3, in HDFS or on the nodes' own disk (--remote-paths)"
	switch {
	case err != nil:
		return err
	case files > packfile.MaxFiles || size > packfile.MaxBytes:
		return fmt.Errorf("the input is %v in %s, and an upload is limited to %v in %d: %s",
			resource.Bytes(size), human.Count(files, "file"), resource.Bytes(packfile.MaxBytes), packfile.MaxFiles, advice)
	case size > me.StorageQuotaBytes:
		return fmt.Errorf("the input is %v, and your quota on the cluster is %v (limits.storage_per_user): %s",
			resource.Bytes(size), resource.Bytes(me.StorageQuotaBytes), advice)
	}
	return nil
}
