package containers

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/internal/inplace"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const (
	// formatVersion covers both records and the folder's layout.
	formatVersion = 2

	applicationFile = "application.json"
	recordSuffix    = ".json"
	launchSuffix    = ".launch"
)

type applicationRecord struct {
	Version   int
	UID       uint32
	Policy    stored[*pb.Policy]
	Temporary []string
	Forgotten serial `json:",omitzero"`
	User      string `json:",omitempty"`
}

func (r *applicationRecord) equal(other *applicationRecord) bool {
	return r.UID == other.UID && r.User == other.User && r.Forgotten == other.Forgotten &&
		slices.Equal(r.Temporary, other.Temporary) && proto.Equal(r.Policy.Message, other.Policy.Message)
}

type containerRecord struct {
	Version int
	Status  stored[*pb.ContainerStatus]
	Stop    *stop
	// Launch is there until it ends. Format 1 had it in a file of its own.
	Launch []byte `json:",omitempty"`
	// Modules are the cache entries that it uses.
	Modules []string
	// Boot is the machine's boot id. Records are not synced, so one from an earlier boot may be out of date.
	Boot string
}

// bootID is empty on a system that does not say, where no reboot is noticed.
var bootID = sync.OnceValue(func() string {
	id, _ := readBootID()
	return strings.TrimSpace(id)
})

// stored is a message inside a JSON record.
type stored[M proto.Message] struct{ Message M }

func (s stored[M]) MarshalJSON() ([]byte, error) { return protojson.Marshal(s.Message) }

func (s *stored[M]) UnmarshalJSON(data []byte) error {
	s.Message = s.Message.ProtoReflect().New().Interface().(M)
	return protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(data, s.Message)
}

// writeRecord does not sync. A record has to survive a crash of the agent, but not
// one of the machine, which also ends the containers that it describes.
func writeRecord(path string, record any) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// appendRecord adds a later version of a record as a line of its own. That costs
// far less than replacing the file, which makes ext4 write it to the disk at once.
func appendRecord(path string, record any) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	n, err := f.Write(append([]byte{'\n'}, data...))
	if err != nil {
		if end, err := f.Seek(0, io.SeekEnd); err == nil {
			_ = f.Truncate(end - int64(n)) // A part of a first line would read as damage.
		}
	}
	return errors.Join(err, f.Close())
}

// overwriteRecord replaces all versions of a record with its last. That works on a full disk too,
// so no later agent can find an earlier one and start the container a second time.
func overwriteRecord(path string, record any) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	err = inplace.Write(path, append(data, '\n'))
	if err != nil {
		_ = os.Truncate(path, 0) // A blank record describes nothing that could start.
	}
	return err
}

// latest returns the last line that was written whole, or else all of data.
func latest(data []byte) []byte {
	for _, line := range slices.Backward(bytes.FieldsFunc(data, func(r rune) bool { return r == '\n' || r == 0 })) {
		if json.Valid(line) {
			return line
		}
	}
	return data
}

// readRecord reports false for a record that is missing, or that a power cut has left blank.
func readRecord(path string, record any) (found bool, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(bytes.Trim(data, "\x00")) == 0 {
		return false, nil
	} else if err != nil {
		return false, err
	}
	data = latest(data)
	var header struct{ Version int }
	err = json.Unmarshal(data, &header)
	switch {
	case header.Version > formatVersion:
		return false, fmt.Errorf("%s has format %d, and this bobbin knows up to %d: run the newer bobbin that wrote it",
			path, header.Version, formatVersion)
	case err == nil && header.Version < 1:
		err = errors.New("it has no format version")
	case err == nil:
		err = json.Unmarshal(data, record)
	}
	if err != nil {
		return false, fmt.Errorf("%s is damaged (%w); remove it to give up what it describes", path, err)
	}
	return true, nil
}

// record writes all that the next agent would need to start the container.
func (c *Container) record() error {
	if err := c.app.save(); err != nil || c.launch == nil {
		return err
	}
	return c.save(c.Status())
}

func (c *Container) save(status *pb.ContainerStatus) (err error) {
	record := containerRecord{Version: formatVersion, Status: stored[*pb.ContainerStatus]{status}, Stop: c.stopRequest(), Boot: bootID()}
	if status.GetState() == pb.ContainerState_CONTAINER_STATE_ENDED {
		return overwriteRecord(c.dir()+recordSuffix, record)
	}
	for _, entry := range c.cached() {
		record.Modules = append(record.Modules, entry.Name)
	}
	if record.Launch, err = proto.Marshal(c.launch); err != nil {
		return err
	}
	return appendRecord(c.dir()+recordSuffix, record)
}

func (c *Container) saveOrWarn(status *pb.ContainerStatus) {
	if err := c.save(status); err != nil {
		c.m.config.Log.Warn("could not record a container's status", "container", c.name, "error", err)
	}
}
