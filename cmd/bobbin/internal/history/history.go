// Package history keeps the reports and logs of a user's recent applications on
// embedded clusters, which do not outlive the command that started them.
//
// Each application is a folder, holding record.json and its containers' logs.
// Concurrent commands need no lock, since each writes only its own application.
package history

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/resource"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const (
	format     = 1
	recordFile = "record.json"

	maxApplications = 100
	maxTotal        = 256 * resource.MiB
	maxLogs         = 64 * resource.MiB // of one application
	maxLog          = 8 * resource.MiB  // of one stream; its end is kept
)

// ErrNoHome is the error of [Open] for a user without a state folder.
var ErrNoHome = errors.New("neither HOME nor XDG_STATE_HOME is set, so local runs are not remembered")

// A History is a folder of records.
type History struct{ dir string }

// Open returns the user's history. It creates nothing.
func Open() (*History, error) {
	state := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(state) {
		home, err := os.UserHomeDir()
		if err != nil {
			return nil, ErrNoHome
		}
		state = filepath.Join(home, ".local", "state")
	}
	return &History{filepath.Join(state, "bobbin", "applications")}, nil
}

// A Record is what is known of one application.
type Record struct {
	Report *pb.ApplicationReport
	// Cluster is the client file of its cluster, if that was running when the record was written.
	Cluster string
	// Elsewhere says that the record is from another machine with the same home folder. [History.Get] sets it.
	Elsewhere bool
}

type storedRecord struct {
	Format  int             `json:"format"`
	Cluster string          `json:"cluster,omitempty"`
	Report  json.RawMessage `json:"report"`
	Host    string          `json:"host,omitempty"`
}

// Put writes a record. It is not worth a wait for the disk.
func (h *History) Put(r Record) error {
	dir, err := h.create(r.Report.Id)
	if err != nil {
		return err
	}
	report, err := protojson.Marshal(r.Report)
	if err != nil {
		return err
	}
	data, err := json.Marshal(storedRecord{format, r.Cluster, report, hostname()})
	if err != nil {
		return err
	}
	next := filepath.Join(dir, recordFile+".next")
	if err := os.WriteFile(next, data, 0o600); err != nil {
		return err
	}
	return os.Rename(next, filepath.Join(dir, recordFile))
}

func (h *History) create(id string) (string, error) {
	if _, err := ids.ParseApplication(id); err != nil {
		return "", err
	}
	dir := filepath.Join(h.dir, id)
	return dir, os.MkdirAll(dir, 0o700)
}

// Get reads a record. If there is none, the error is [fs.ErrNotExist].
func (h *History) Get(id string) (Record, error) {
	if _, err := ids.ParseApplication(id); err != nil {
		return Record{}, err
	}
	path := filepath.Join(h.dir, id, recordFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return Record{}, err
	}
	var stored storedRecord
	report := &pb.ApplicationReport{}
	if err = json.Unmarshal(data, &stored); err == nil && stored.Format > format {
		return Record{}, fmt.Errorf("%s has format %d, and this version of Bobbin reads up to %d: upgrade it", path, stored.Format, format)
	}
	if err == nil {
		err = protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(stored.Report, report)
	}
	if err != nil {
		return Record{}, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return Record{report, stored.Cluster, stored.Host != "" && stored.Host != hostname()}, nil
}

func hostname() string {
	name, _ := os.Hostname() // Without one, records are taken for this machine's.
	return name
}

// IDs lists the applications, newest first.
func (h *History) IDs() ([]string, error) {
	entries, err := os.ReadDir(h.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var list []string
	for _, entry := range slices.Backward(entries) {
		if _, err := ids.ParseApplication(entry.Name()); err == nil {
			list = append(list, entry.Name())
		}
	}
	return list, nil
}

// streamName is "stdout" or "stderr".
func streamName(stream pb.LogStream) string {
	return strings.ToLower(strings.TrimPrefix(stream.String(), "LOG_STREAM_"))
}

// KeepLogs copies the logs of an ended application from the files that source
// names, and then forgets the oldest applications that no longer fit.
func (h *History) KeepLogs(report *pb.ApplicationReport, source func(c *pb.ContainerStatus, stream string) string) error {
	dir, err := h.create(report.Id)
	if err != nil {
		return err
	}
	// Each log is sure of an equal part of the room, and may use what those before it left.
	room, logsLeft := int64(maxLogs), int64(2*len(report.Containers))
	for _, c := range report.Containers {
		for _, stream := range []string{"stdout", "stderr"} {
			n, err := copyEnd(filepath.Join(dir, c.Id+"."+stream), source(c, stream), min(int64(maxLog), room/logsLeft))
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			room, logsLeft = room-n, logsLeft-1
		}
	}
	return h.prune()
}

// copyEnd copies the last limit bytes of a file, if it has any.
func copyEnd(to, from string, limit int64) (int64, error) {
	in, err := os.Open(from)
	if err != nil {
		return 0, err
	}
	defer in.Close()
	size, err := in.Seek(0, io.SeekEnd)
	if size == 0 || err != nil {
		return 0, err
	}
	skip, notice := max(0, size-limit), ""
	if skip > 0 {
		notice = fmt.Sprintf("[bobbin: the first %v of this log were not kept in the local history]\n", resource.Bytes(skip))
	}
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return 0, err
	}
	_, err = io.Copy(out, io.MultiReader(strings.NewReader(notice), io.NewSectionReader(in, skip, limit)))
	return size - skip, errors.Join(err, out.Close())
}

func (h *History) prune() error {
	list, err := h.IDs()
	var total int64
	for i, id := range list {
		dir := filepath.Join(h.dir, id)
		entries, _ := os.ReadDir(dir) // another command may be pruning too
		for _, entry := range entries {
			if info, err := entry.Info(); err == nil {
				total += info.Size()
			}
		}
		if (i >= maxApplications || total > int64(maxTotal)) && !h.running(id) {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}
	return err
}

func (h *History) running(id string) bool {
	record, _ := h.Get(id) // a record that cannot be read names no cluster
	_, err := os.Stat(record.Cluster)
	return err == nil
}

// CopyLog writes what was kept of a container's output to w.
func (h *History) CopyLog(_ context.Context, w io.Writer, log client.Log) error {
	id, err := ids.ParseContainer(log.Container)
	if err != nil {
		return err
	}
	f, err := os.Open(filepath.Join(h.dir, id.Application.String(), log.Container+"."+streamName(log.Stream)))
	if errors.Is(err, fs.ErrNotExist) {
		return nil // empty logs are not kept
	}
	if err != nil {
		return err
	}
	defer f.Close()
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	if log.Offset < 0 {
		log.Offset = max(0, size+log.Offset)
	}
	_, err = io.Copy(w, io.NewSectionReader(f, log.Offset, size))
	return err
}
