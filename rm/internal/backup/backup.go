// Package backup writes a cluster's state and blobs as one zip, and puts them back.
//
// The zip holds "format", the version of the state as text; "records/KEY" for each record; and
// "blobs/DIGEST" for each blob. In a zip, a name that ends in a slash is a folder, so a record with
// such a key is "escaped/KEY", with the key escaped as in a URL.
package backup

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/bobbin-run/bobbin/rm/internal/blob"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

// Write writes the state as it is at one moment. The records go through a file
// in tempDir, since a slow w must not hold up the store.
func Write(w io.Writer, store state.Store, blobs *blob.Store, tempDir string) error {
	spool, err := os.CreateTemp(tempDir, "backup-")
	if err != nil {
		return err
	}
	defer spool.Close()
	if err := os.Remove(spool.Name()); err != nil {
		return err
	}
	out := &redirect{spool}
	archive := zip.NewWriter(out)
	add := func(name string, r io.Reader) error {
		entry, err := archive.CreateHeader(&zip.FileHeader{Name: name})
		if err == nil {
			_, err = io.Copy(entry, r)
		}
		return err
	}
	if err := add("format", strings.NewReader(strconv.Itoa(state.Format))); err != nil {
		return err
	}
	addRecord := func(key string, value []byte) error {
		if strings.HasPrefix(key, state.SessionPrefix) { // A restore must not log anyone in again.
			return nil
		}
		return add(entryName(key), bytes.NewReader(value))
	}
	if err := store.Scan("", addRecord); err != nil {
		return err
	}
	if _, err := io.Copy(w, io.NewSectionReader(spool, 0, 1<<62)); err != nil {
		return err
	}
	out.Writer = w
	digests, err := blobs.List()
	if err != nil {
		return err
	}
	for _, digest := range digests {
		f, err := blobs.Get(digest)
		if err == nil {
			err = errors.Join(add("blobs/"+digest, f), f.Close())
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // an unused blob may be collected at any time
			return err
		}
	}
	return archive.Close()
}

// entryName returns the name of a record in the zip.
func entryName(key string) string {
	if strings.HasSuffix(key, "/") {
		return "escaped/" + url.PathEscape(key)
	}
	return "records/" + key
}

// An entry is what a name in the zip stands for: a blob, a record, or neither.
type entry struct{ digest, key string }

func entryOf(file *zip.File) (e entry, err error) {
	switch kind, name, _ := strings.Cut(file.Name, "/"); {
	case strings.HasSuffix(file.Name, "/"): // tools list folders when they pack a backup again
	case kind == "blobs":
		e.digest = name
	case kind == "records":
		e.key = name
	case kind == "escaped":
		e.key, err = url.PathUnescape(name)
	}
	if len(e.key) > maxKey {
		err = fmt.Errorf("the key is longer than %d bytes", maxKey)
	}
	return e, err
}

// A redirect lets the zip start in the temporary file, and go on in the real destination.
type redirect struct{ io.Writer }

// unfinishedKey is in the store while a restore is under way.
const unfinishedKey = "restoring"

// CheckFinished refuses a store whose restore was cut short.
func CheckFinished(store state.Store) error {
	err := store.Get(unfinishedKey, &emptypb.Empty{})
	if errors.Is(err, state.ErrNotFound) {
		return nil
	}
	if err == nil {
		return errors.New("a restore of the state was cut short; run it again")
	}
	return err
}

// The cluster may have gone on after its backup was taken, and nodes and clients remember the ids that
// it handed out. A restored cluster skips far enough ahead never to repeat one.
const (
	epochGap       = 1000
	applicationGap = 1_000_000
)

const (
	maxKey    = 32 << 10 // the most that bbolt takes
	maxRecord = 256 << 20
	batchSize = 100 // records in one commit
)

// Restore fills a store that holds no cluster.
func Restore(archive *zip.Reader, store state.Store, blobs *blob.Store) error {
	cluster, err := verify(archive)
	if err != nil {
		return err
	}
	if err := store.Get(state.ClusterKey, &state.Cluster{}); err == nil {
		return errors.New(
			"the ResourceManager already has a cluster's state; move state.db out of its data_dir, or choose a new etcd.prefix",
		)
	} else if !errors.Is(err, state.ErrNotFound) {
		return err
	}
	batch := []state.Write{{Key: unfinishedKey, Value: &emptypb.Empty{}}}
	for _, file := range archive.File {
		e, err := entryOf(file)
		switch {
		case e.digest != "":
			err = with(file, func(r io.Reader) error { return blobs.Put(e.digest, r) })
		case e.key != "" && e.key != state.ClusterKey:
			record := &emptypb.Empty{} // it keeps the record's bytes as unknown fields
			err = readRecord(file, record)
			batch = append(batch, state.Write{Key: e.key, Value: record})
		}
		if err == nil && len(batch) >= batchSize {
			err, batch = store.Commit(batch...), nil
		}
		if err != nil {
			return fmt.Errorf("restore %s: %w", file.Name, err)
		}
	}
	cluster.Epoch += epochGap
	cluster.LastApplication += applicationGap
	return store.Commit(append(batch, state.Write{Key: state.ClusterKey, Value: cluster}, state.Write{Key: unfinishedKey})...)
}

// verify reads the whole backup, so that a bad one changes nothing.
func verify(archive *zip.Reader) (cluster *state.Cluster, err error) {
	format := 0
	for _, file := range archive.File {
		var e entry
		e, err = entryOf(file)
		switch {
		case err != nil:
		case file.Name == "format":
			err = with(file, func(r io.Reader) error {
				_, err := fmt.Fscan(io.LimitReader(r, 20), &format)
				return err
			})
		case e.key == state.ClusterKey:
			cluster = &state.Cluster{}
			err = readRecord(file, cluster)
		case e.key != "":
			err = readRecord(file, &emptypb.Empty{})
		case e.digest != "":
			err = with(file, func(r io.Reader) error { return blob.Verify(e.digest, r) })
		default:
			err = with(file, func(r io.Reader) error {
				_, err := io.Copy(io.Discard, r)
				return err
			})
		}
		if err != nil {
			return nil, fmt.Errorf("it is damaged: %.100q: %w", file.Name, err)
		}
	}
	if err := state.CheckFormat(format); err != nil {
		return nil, err
	}
	if format <= 0 || cluster == nil {
		return nil, errors.New("it is not a backup of a ResourceManager")
	}
	return cluster, nil
}

func readRecord(file *zip.File, record proto.Message) error {
	if file.UncompressedSize64 > maxRecord {
		return fmt.Errorf("the record is larger than %d bytes", maxRecord)
	}
	return with(file, func(r io.Reader) error {
		value, err := io.ReadAll(r)
		if err != nil {
			return err
		}
		return proto.Unmarshal(value, record)
	})
}

func with(file *zip.File, use func(io.Reader) error) error {
	r, err := file.Open()
	if err != nil {
		return err
	}
	defer r.Close()
	return use(r)
}
