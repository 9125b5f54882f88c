package core

import (
	"maps"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/internal/ids"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/refusal"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

const (
	maxCheckpointKeys  = 4096
	maxCheckpointBytes = 16 << 20
	checkpointPage     = 1 << 20
)

// A checkpoint is what an application's masters have stored for their successors.
type checkpoint struct {
	values map[string][]byte // none is empty
	bytes  int               // of all the values
}

func (p *checkpoint) set(key string, value []byte) {
	p.bytes += len(value) - len(p.values[key])
	if len(value) == 0 {
		delete(p.values, key)
		return
	}
	if p.values == nil {
		p.values = map[string][]byte{}
	}
	p.values[key] = value
}

// holds reports whether the checkpoint stays within its limits with the entries applied.
func (p *checkpoint) holds(entries []*pb.CheckpointEntry) bool {
	keys, bytes := len(p.values), p.bytes
	for _, entry := range entries {
		before, after := len(p.values[entry.Key]), len(entry.Value)
		keys += min(after, 1) - min(before, 1) // a key exists only while its value is not empty
		bytes += after - before
	}
	return keys <= maxCheckpointKeys && bytes <= maxCheckpointBytes
}

// SaveCheckpoint takes entries, whose keys are distinct, from the current master.
// The caller must not acknowledge them before the next Writes are stored.
func (c *Core) SaveCheckpoint(id ids.Container, entries []*pb.CheckpointEntry) error {
	app, err := c.master(id)
	if err != nil {
		return err
	}
	if !app.checkpoint.holds(entries) {
		return refusal.WrongState.Errorf("an application's checkpoint may hold %d keys and %d MiB; remove some entries",
			maxCheckpointKeys, maxCheckpointBytes>>20)
	}
	for _, entry := range entries {
		app.checkpoint.set(entry.Key, entry.Value)
		c.saveCheckpoint(app.name, entry.Key, entry.Value)
	}
	c.requireCommit()
	return nil
}

// LoadCheckpoint returns a page of the entries whose keys follow after. The
// caller must not pass it on before the next Writes are stored.
func (c *Core) LoadCheckpoint(id ids.Container, after string) (*pb.LoadCheckpointResponse, error) {
	app, err := c.master(id)
	if err != nil {
		return nil, err
	}
	if len(c.unsaved.checkpoints) > 0 {
		c.requireCommit()
	}
	page, size := &pb.LoadCheckpointResponse{}, 0
	for _, key := range slices.Sorted(maps.Keys(app.checkpoint.values)) {
		if key <= after {
			continue
		}
		page.More = size >= checkpointPage
		if page.More {
			break
		}
		value := app.checkpoint.values[key]
		page.Entries = append(page.Entries, &pb.CheckpointEntry{Key: key, Value: value})
		size += len(key) + len(value)
	}
	return page, nil
}

func (c *Core) saveCheckpoint(application, key string, value []byte) {
	write := state.Write{Key: state.CheckpointKey(application, key)}
	if len(value) > 0 {
		write.Value = &state.Checkpoint{Value: value}
	}
	if c.unsaved.checkpoints == nil {
		c.unsaved.checkpoints = map[string]state.Write{}
	}
	c.unsaved.checkpoints[write.Key] = write
}

func (c *Core) dropCheckpoint(app *application) {
	for key := range app.checkpoint.values {
		c.saveCheckpoint(app.name, key, nil)
	}
	app.checkpoint = checkpoint{}
}

// recoverCheckpoints also removes what a crash left of applications that have ended.
func (c *Core) recoverCheckpoints(stored map[string]*state.Checkpoint) {
	for name, record := range stored {
		application, key, _ := strings.Cut(name, "/")
		if app := c.apps[application]; app != nil && app.phase != ended {
			app.checkpoint.set(key, record.Value)
		} else {
			c.saveCheckpoint(application, key, nil)
		}
	}
}
