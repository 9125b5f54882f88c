package audit

import (
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/ids"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// An Entry is one action, carried out or refused.
type Entry struct {
	Time    time.Time `json:"time"`
	Caller  string    `json:"caller"`
	Remote  string    `json:"remote"`
	Action  string    `json:"action"`
	Detail  string    `json:"detail,omitempty"`
	Refusal string    `json:"refusal,omitempty"`
}

// clipped cuts the longer fields short. It also makes them valid UTF-8, without which the entry
// could not be stored.
func (e Entry) clipped() Entry {
	clip := func(text string, characters int) string {
		return strings.ToValidUTF8(fmt.Sprintf("%.*s", characters, text), "\uFFFD")
	}
	e.Caller, e.Action = clip(e.Caller, 300), clip(e.Action, 100)
	e.Detail, e.Refusal = clip(e.Detail, 1000), clip(e.Refusal, 500)
	return e
}

// key sorts in order of time. An entry that is stored twice has the same key both times.
func (e Entry) key() string {
	content := crc32.ChecksumIEEE([]byte(e.Caller + e.Remote + e.Action + e.Detail + e.Refusal))
	return fmt.Sprintf("%s%019d-%08x", entryPrefix, e.Time.UnixNano(), content)
}

// size is about how many bytes the entry takes in the store.
func (e Entry) size() int64 {
	const keyAndTime = 100
	return int64(keyAndTime + len(e.Caller) + len(e.Remote) + len(e.Action) + len(e.Detail) + len(e.Refusal))
}

// An owner is whose share of the log an entry counts against. A user's refusals have a share of
// their own, so that provoking them does not push out what the user did.
type owner struct {
	name    string
	refused bool
}

// owner puts all containers together, and all other callers that are not users. There is no limit
// to their names, and each name would otherwise get a share.
func (e Entry) owner() owner {
	name := e.Caller
	if _, err := ids.ParseContainer(name); err == nil {
		name = "all containers"
	} else if ids.CheckName("user", name) != nil {
		name = "all machines"
	}
	return owner{name, e.Refusal != ""}
}

func (e Entry) matches(filter *pb.ReadAuditRequest) bool {
	switch {
	case filter.Caller != "" && e.Caller != filter.Caller:
		return false
	case filter.Refused != nil && *filter.Refused != (e.Refusal != ""):
		return false
	case filter.Since != nil && e.Time.Before(filter.Since.AsTime()):
		return false
	case filter.Until != nil && !e.Time.Before(filter.Until.AsTime()):
		return false
	}
	return filter.Action == "" || strings.Contains(strings.ToLower(e.Action), strings.ToLower(filter.Action))
}

func (e Entry) message() *pb.AuditEntry {
	return &pb.AuditEntry{
		Time: timestamppb.New(e.Time), Caller: e.Caller, Remote: e.Remote,
		Action: e.Action, Detail: e.Detail, Refusal: e.Refusal,
	}
}

func entryOf(m *pb.AuditEntry) Entry {
	return Entry{
		Time: m.Time.AsTime(), Caller: m.Caller, Remote: m.Remote,
		Action: m.Action, Detail: m.Detail, Refusal: m.Refusal,
	}
}
