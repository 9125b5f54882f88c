// Package state is what the ResourceManager keeps across restarts: the records,
// their keys, and the store that holds them.
package state

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/rm/internal/refusal"
)

// Format is the version of the keys and records. A change that an older
// ResourceManager would misread raises it, and comes with a migration.
const Format = 1

// The keys of the core's records. The registry names its own tables.
const (
	ClusterKey        = "cluster"
	ConfigKey         = "config"
	ApplicationPrefix = "application/"
	CheckpointPrefix  = "checkpoint/"
	NodePrefix        = "node/"
	UsagePrefix       = "usage/"
	SessionPrefix     = "session/"
)

// ApplicationKey is that of an [Application].
func ApplicationKey(id string) string { return ApplicationPrefix + id }

// ReportKey is that of an ended application's full report, which is read only on demand.
func ReportKey(id string) string { return "report/" + id }

// CheckpointKey is that of a [Checkpoint].
func CheckpointKey(application, key string) string { return CheckpointPrefix + application + "/" + key }

// NodeKey is that of a [Node].
func NodeKey(name string) string { return NodePrefix + name }

// Day returns the day of t in UTC, as text that sorts in order of time.
func Day(t time.Time) string { return t.UTC().Format(time.DateOnly) }

// UsageKey is the key of what a user consumed in a queue on one day, under one ResourceManager.
func UsageKey(day string, epoch int64, user, queue string) string {
	return fmt.Sprintf("%s%s/%d/%s/%s", UsagePrefix, day, epoch, user, queue)
}

// DayOfUsage returns the day in a [UsageKey].
func DayOfUsage(key string) string {
	day, _, _ := strings.Cut(strings.TrimPrefix(key, UsagePrefix), "/")
	return day
}

// A Write sets a key, or removes it if Value is nil.
type Write struct {
	Key   string
	Value proto.Message
}

// A Store holds records. It is safe for concurrent use.
type Store interface {
	// Commit makes the writes durable, in order. After an error, some of the first may have been made.
	Commit(writes ...Write) error
	// Get reads one record into message.
	Get(key string, message proto.Message) error
	// Scan visits the records under a prefix as they were at one moment, in key
	// order. A value is valid only during its visit, which must be quick.
	Scan(prefix string, visit func(key string, value []byte) error) error
	Close() error
}

// CheckFormat refuses what a newer version stored.
func CheckFormat(format int) error {
	if format > Format {
		return fmt.Errorf("it has format %d, and this version of Bobbin reads up to %d; run the newer version",
			format, Format)
	}
	return nil
}

// ErrNotFound is the error for a key that a store does not hold.
var ErrNotFound = errors.New("no such record")

// ErrFull is the error of a store that takes no writes until its operator makes room.
var ErrFull = errors.New("the cluster's state is full")

// ErrDeposed is the error of a store that another ResourceManager may now be writing to.
var ErrDeposed = errors.New("this ResourceManager is no longer the active one")

// Load reads all the records under a prefix, by the rest of their keys.
func Load[T any, M interface {
	*T
	proto.Message
}](store Store, prefix string) (map[string]M, error) {
	records := map[string]M{}
	err := store.Scan(prefix, func(key string, value []byte) error {
		record := M(new(T))
		if err := proto.Unmarshal(value, record); err != nil {
			return fmt.Errorf("the record %q is damaged: %w", key, err)
		}
		records[key[len(prefix):]] = record
		return nil
	})
	return records, err
}

// WriteError turns a failed commit into a refusal for the caller whose change it was.
func WriteError(err error) error {
	if errors.Is(err, ErrDeposed) {
		return refusal.Unavailable.Wrap(err)
	}
	return refusal.Internal.Errorf("the ResourceManager could not store the change: %w", err)
}
