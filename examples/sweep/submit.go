package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/amsdk/client"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

var size = amsdk.Resource{Memory: 64 * amsdk.MiB, CPU: amsdk.Core / 2}

// launch runs this binary, whose digest is given, in a container.
func launch(digest string, args ...string) *amsdk.Launch {
	l := amsdk.Command("./sweep", args...)
	l.Files = []*pb.File{{Digest: digest, Path: "sweep", Executable: true}}
	return l
}

// submit is the client. It uploads this binary, runs it as a master, and prints the answer.
func submit(ctx context.Context) error {
	config, err := client.Load(os.Getenv("BOBBIN_CLUSTER"))
	if err != nil {
		return fmt.Errorf("BOBBIN_CLUSTER must name a client file: %w", err)
	}
	c, err := client.New(config)
	if err != nil {
		return err
	}
	defer c.Close()
	path, err := os.Executable()
	if err != nil {
		return err
	}
	binary, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	digest, err := c.Upload(ctx, bytes.NewReader(binary), int64(len(binary)))
	if err != nil {
		return err
	}
	report, err := c.Submit(ctx, &pb.Submission{
		Name: "sweep", Type: "sweep", Master: launch(digest, "master", digest), NativeTasks: true,
		MasterResource: &pb.Resource{MemoryBytes: int64(size.Memory), Millicores: int64(size.CPU)},
	})
	if err != nil {
		return err
	}
	if report, err = c.Wait(ctx, report.GetId()); err != nil {
		return err
	}
	if report.GetFinalStatus() != pb.FinalStatus_FINAL_STATUS_SUCCEEDED {
		return errors.New(report.GetDiagnostics())
	}
	_, err = fmt.Println(report.GetProgress().GetStatus())
	return err
}
