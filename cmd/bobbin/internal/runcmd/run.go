package runcmd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/bundle"
	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/appstatus"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/render"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func newRunCommand(inv *invocation) *cobra.Command {
	var (
		submit submitFlags
		flags  jobFlags
	)
	cmd := &cobra.Command{
		Use:   "run JOB --input PATH --output DIR",
		Short: "Run a MapReduce job",
		Long: `Run a MapReduce job. JOB is a folder of Go, Rust or Python source, a bundle from
"bobbin build", or a bundle on the cluster, as [OWNER/]NAME[@VERSION].

Without --cluster the job runs on an embedded cluster, which ends with it.
The output is a new folder of part-* files and _SUCCESS. It appears only if the job succeeds.`,
		Example: `  bobbin run ./wordcount --input books --output counts
  bobbin run ./join --input customers=people.csv --input 'orders=2026/*.csv.gz' --output sales
  bobbin run grep@3 --input /data/logs --output /data/hits --param pattern=ERROR --queue etl`,
		Args: command.Arity(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := submit.check(inv); err != nil {
				return err
			}
			if flags.Spec.Explain && submit.detach {
				return command.Usagef("--explain and --detach do not go together")
			}
			if err := flags.complete(); err != nil {
				return err
			}
			flags.noteOptions(cmd.Flags())
			return flags.withPaths(inv, args, func() error { return inv.runJob(cmd.Context(), args[0], &flags, submit) })
		},
	}
	flags.RegisterForBundle(cmd.Flags())
	flags.registerLocal(cmd)
	registerNative(cmd, &flags.native)
	submit.register(cmd)
	return cmd
}

func (inv *invocation) runJob(ctx context.Context, source string, flags *jobFlags, submit submitFlags) error {
	spec := &flags.Spec
	var data []byte
	pushed := inv.isPushed(source)
	if !pushed {
		var err error
		if data, err = inv.loadJob(ctx, source, flags.native); err != nil {
			return err
		}
		flags.fromSource = isFolder(source)
	}
	w := flags.work(inv, submit, func(ctx context.Context, c *client.Client) (name string, err error) {
		var digest string
		packed := io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
		name = jobName(source)
		if pushed {
			var found *pb.Bundle
			found, err = findPushed(ctx, c, source)
			digest, name = found.GetDigest(), fmt.Sprint(found.GetName(), "@", found.GetVersion())
			packed = io.NewSectionReader(remoteBlob{ctx, c, digest}, 0, found.GetSizeBytes())
		} else {
			digest, err = c.Upload(ctx, packed, packed.Size())
		}
		if err != nil {
			return "", err
		}
		b, err := bundle.Read(packed, packed.Size())
		if err != nil {
			return "", fmt.Errorf("%s: %w", source, err)
		}
		if flags.native && b.Manifest.Process == nil {
			return "", fmt.Errorf("%s holds wasm: give --native to `bobbin build`, or run the job's folder", source)
		}
		if spec.Engine != "" && b.Manifest.Process != nil {
			return "", fmt.Errorf("--engine is for wasm, and %s runs as a process: leave it out", source)
		}
		spec.SetBundle(digest, b.Manifest)
		spec.Name, _, _ = strings.Cut(name, "@")
		flags.requirements, err = requirementsOf(b)
		return name, err
	})
	if spec.Explain {
		w.quiet, w.outcome = true, inv.printPlan
	}
	return inv.submit(ctx, submit, w)
}

// printPlan passes on what the master of a job that is only explained has printed.
func (inv *invocation) printPlan(ctx context.Context, c *client.Client, report *pb.ApplicationReport) error {
	if !appstatus.Succeeded(report) || len(report.Attempts) == 0 {
		return appstatus.Verdict(report)
	}
	to := inv.Stdout
	if inv.JSON {
		to = inv.Console
	}
	var plan strings.Builder
	master := report.Attempts[len(report.Attempts)-1].ContainerId
	err := c.CopyLog(ctx, &plan, client.Log{Container: master, Stream: pb.LogStream_LOG_STREAM_STDOUT, Follow: true})
	for line := range strings.Lines(plan.String()) {
		if err == nil {
			_, err = fmt.Fprintln(to, render.OneLine(strings.TrimSuffix(line, "\n")))
		}
	}
	return err
}

// isPushed reports whether source can only mean a bundle on the cluster. A local path goes first.
func (inv *invocation) isPushed(source string) bool {
	_, err := os.Lstat(source)
	looksLikePath := strings.HasPrefix(source, ".") || strings.HasPrefix(source, "/") || strings.Count(source, "/") > 1
	return errors.Is(err, fs.ErrNotExist) && inv.Cluster != "" && !looksLikePath
}

func findPushed(ctx context.Context, c *client.Client, reference string) (*pb.Bundle, error) {
	found, err := c.FindBundle(ctx, reference)
	if code := connect.CodeOf(err); code == connect.CodeNotFound || code == connect.CodeInvalidArgument {
		return nil, fmt.Errorf("%s is no file or folder here, and on the cluster: %w", reference, err)
	}
	return found, err
}

// A remoteBlob makes a request for each read, which suits the few that a bundle's manifest takes.
type remoteBlob struct {
	ctx    context.Context
	client *client.Client
	digest string
}

func (b remoteBlob) ReadAt(p []byte, offset int64) (int, error) {
	body, err := b.client.OpenBlob(b.ctx, "", b.digest, offset)
	if err != nil {
		return 0, err
	}
	defer body.Close()
	return io.ReadFull(body, p)
}
