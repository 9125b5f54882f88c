package amsdk

import (
	"context"
	"fmt"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// MaxCheckpointValue is the size of the largest value that [Master.Save] takes.
const MaxCheckpointValue = 256 << 10

// Save stores a value for the attempts that follow, and returns once it is
// durable. An empty value removes the key. It fails if the attempt is over, so a
// master that was replaced changes nothing. All goes when the application ends.
//
// A key has up to 128 ASCII letters, digits and "._-/", and those that begin with
// "runner/" or "log/" are the [Runner]'s and a [Log]'s. An application may keep 4,096 keys and 16 MiB. Each
// call waits for a disk: save in batches, and beside the work, not in its way.
func (m *Master) Save(ctx context.Context, key string, value []byte) error {
	request := &pb.SaveCheckpointRequest{Entries: []*pb.CheckpointEntry{{Key: key, Value: value}}}
	if _, err := call(ctx, request, m.rm.SaveCheckpoint); err != nil {
		return fmt.Errorf("save the checkpoint %q: %w", key, err)
	}
	return nil
}

// Saved returns all that this attempt and those before it have saved, by key.
func (m *Master) Saved(ctx context.Context) (map[string][]byte, error) {
	saved := map[string][]byte{}
	for after := ""; ; {
		page, err := call(ctx, &pb.LoadCheckpointRequest{After: after}, m.rm.LoadCheckpoint)
		if err != nil {
			return nil, fmt.Errorf("load the checkpoint: %w", err)
		}
		for _, entry := range page.GetEntries() {
			saved[entry.GetKey()], after = entry.GetValue(), entry.GetKey()
		}
		if !page.GetMore() {
			return saved, nil
		}
	}
}
