package backup

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/bobbin-run/bobbin/rm/internal/blob"
	"github.com/bobbin-run/bobbin/rm/internal/objects"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

// Backups of a real cluster are tested in package rm.

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// zipOf takes names and contents in turn.
func zipOf(t *testing.T, entries ...string) *zip.Reader {
	var data bytes.Buffer
	w := zip.NewWriter(&data)
	for i := 0; i < len(entries); i += 2 {
		entry, err := w.CreateHeader(&zip.FileHeader{Name: entries[i]})
		if err == nil {
			_, err = io.WriteString(entry, entries[i+1])
		}
		if err != nil {
			t.Skip("no zip can have this entry")
		}
	}
	check(t, w.Close())
	r, err := zip.NewReader(bytes.NewReader(data.Bytes()), int64(data.Len()))
	check(t, err)
	return r
}

func emptyCluster(t *testing.T, dir string) (state.Store, *blob.Store) {
	store, err := state.OpenFile(filepath.Join(dir, "state.db"), false)
	check(t, err)
	t.Cleanup(func() { store.Close() })
	blobs, err := blob.Open(t.Context(), objects.Folder{Path: filepath.Join(dir, "blobs")}, nil)
	check(t, err)
	return store, blobs
}

// Masters choose the keys of their checkpoints, and those become names in the zip.
func TestEveryCheckpointKeySurvives(t *testing.T) {
	keys := []string{"a", "a/", "a//", "/", "../../a", "./", "a/b"}
	store, blobs := emptyCluster(t, t.TempDir())
	check(t, store.Commit(state.Write{Key: state.ClusterKey, Value: &state.Cluster{Id: 1}}))
	for _, key := range keys {
		check(t, store.Commit(state.Write{
			Key: state.CheckpointKey("app", key), Value: &state.Checkpoint{Value: []byte(key)},
		}))
	}
	var data bytes.Buffer
	check(t, Write(&data, store, blobs, t.TempDir()))
	archive, err := zip.NewReader(bytes.NewReader(data.Bytes()), int64(data.Len()))
	check(t, err)

	store, blobs = emptyCluster(t, t.TempDir())
	check(t, Restore(archive, store, blobs))
	restored, err := state.Load[state.Checkpoint](store, state.CheckpointKey("app", ""))
	check(t, err)
	for _, key := range keys {
		if got := string(restored[key].GetValue()); got != key {
			t.Errorf("the checkpoint %q is %q", key, got)
		}
	}
}

func TestABackupThatWasPackedAgainIsRestored(t *testing.T) {
	store, blobs := emptyCluster(t, t.TempDir())
	archive := zipOf(t, "blobs/", "", "format", "1", "records/", "", "records/node/", "", "records/cluster", "")
	check(t, Restore(archive, store, blobs))
	if nodes, err := state.Load[state.Node](store, state.NodePrefix); err != nil || len(nodes) > 0 {
		t.Errorf("a folder became a record: %v, %v", nodes, err)
	}
}

// A backup is either restored whole, or refused with nothing changed. The zip around the entries is
// sound, since its checksums would otherwise stop nearly every input.
func FuzzRestore(f *testing.F) {
	const cluster = "\x08\x01"
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte("a bundle")))
	f.Add("1", cluster, "records/node/n1", "\n\x04\n\x02n1")
	f.Add("1", cluster, "blobs/"+digest, "a bundle")
	f.Add("2", cluster, "notes", "")
	f.Add("-1", cluster, "notes", "")
	f.Add("1", cluster, "records/node/n1", "\xff")
	f.Add("1", cluster, "escaped/a%2F", "")
	f.Add("1", cluster, "escaped/%zz", "")
	f.Add("1", cluster, "blobs/"+digest, "another")
	f.Add("1", cluster, "blobs/../escaped", "")
	f.Fuzz(func(t *testing.T, format, cluster, name, content string) {
		dir := t.TempDir()
		store, blobs := emptyCluster(t, dir)
		refusal := Restore(zipOf(t,
			"format", format, "records/cluster", cluster, "blobs/"+digest, "a bundle", name, content), store, blobs)

		records := 0
		check(t, store.Scan("", func(string, []byte) error {
			records++
			return nil
		}))
		digests, err := blobs.List()
		check(t, err)
		if files, _ := os.ReadDir(dir); len(files) != 2 {
			t.Errorf("the folder holds %v", files)
		}
		if refusal != nil {
			if records+len(digests) > 0 {
				t.Errorf("it was refused (%v), and left %d records and %d blobs", refusal, records, len(digests))
			}
			return
		}
		check(t, CheckFinished(store))
		check(t, store.Get(state.ClusterKey, &state.Cluster{}))
		if !slices.Contains(digests, digest) {
			t.Errorf("the blobs are %v", digests)
		}
	})
}
