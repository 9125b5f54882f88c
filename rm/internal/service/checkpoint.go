package service

import (
	"context"
	"fmt"
	"strings"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/core"
)

const (
	maxCheckpointEntries = 1000 // in one call
	maxCheckpointKey     = 128
	maxCheckpointValue   = 256 << 10
	checkpointAlphabet   = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/"
)

func checkCheckpoint(entries []*pb.CheckpointEntry) error {
	if len(entries) > maxCheckpointEntries {
		return fmt.Errorf("one call may carry %d checkpoint entries", maxCheckpointEntries)
	}
	seen := map[string]bool{}
	for _, entry := range entries {
		switch key := entry.Key; {
		case key == "" || len(key) > maxCheckpointKey || strings.Trim(key, checkpointAlphabet) != "":
			return fmt.Errorf("the checkpoint key %.40q must be 1 to %d ASCII letters, digits and ._-/",
				key, maxCheckpointKey)
		case seen[key]:
			return fmt.Errorf("the checkpoint key %q is given twice", key)
		case len(entry.Value) > maxCheckpointValue:
			return fmt.Errorf("the checkpoint value of %q is over %d KiB; spread it over several keys",
				key, maxCheckpointValue>>10)
		}
		seen[entry.Key] = true
	}
	return nil
}

func (s masterService) SaveCheckpoint(
	ctx context.Context, request *pb.SaveCheckpointRequest,
) (*pb.SaveCheckpointResponse, error) {
	if err := checkCheckpoint(request.Entries); err != nil {
		return nil, invalid(err)
	}
	return &pb.SaveCheckpointResponse{}, s.loop.do(ctx, func(c *core.Core) error {
		return c.SaveCheckpoint(callerOf(ctx).token.Container, request.Entries)
	})
}

func (s masterService) LoadCheckpoint(
	ctx context.Context, request *pb.LoadCheckpointRequest,
) (*pb.LoadCheckpointResponse, error) {
	return query(ctx, s.loop, func(c *core.Core) (*pb.LoadCheckpointResponse, error) {
		return c.LoadCheckpoint(callerOf(ctx).token.Container, request.After)
	})
}
