package amsdk

import (
	"fmt"
	"math"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/protocol"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// An AskID names an ask within one attempt. It is never zero.
type AskID uint64

// An Ask requests containers of one size.
type Ask struct {
	Count    int
	Resource Resource
	// Priority orders the application's asks: higher goes first.
	Priority int32
	Placement
	// Gang grants all the containers together, or none.
	Gang bool
	// Leasable suits many short tasks. While they complete quickly, the cluster may grant the room
	// of one several times ahead: see [Granted].
	Leasable bool
}

// Placement says where containers should run.
type Placement struct {
	// Nodes and Racks are preferences, given up after a bounded wait.
	Nodes, Racks []string
	// Label is required of the node. Empty means the application's own label.
	Label string
}

func (a Ask) check() error {
	if a.Count < 1 || a.Count > math.MaxInt32 {
		return fmt.Errorf("the count must be from 1 to %d, not %d", math.MaxInt32, a.Count)
	}
	if a.Label != "" {
		if err := ids.CheckName("label", a.Label); err != nil {
			return err
		}
	}
	return protocol.CheckResource(protocol.ToProto(a.Resource))
}

// Ask requests containers. Each arrives as a [Granted] event, unless one
// [Refused] event ends the ask.
func (m *Master) Ask(ask Ask) AskID {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lastAsk++
	id := m.lastAsk
	if err := ask.check(); err != nil {
		m.emit(Refused{id, err.Error()})
		return id
	}
	message := &pb.Ask{
		Id: uint64(id), Count: int32(ask.Count), Resource: protocol.ToProto(ask.Resource), Priority: ask.Priority,
		Nodes: ask.Nodes, Racks: ask.Racks, Label: ask.Label, Gang: ask.Gang, Leasable: ask.Leasable,
	}
	m.asks[id] = proto.CloneOf(message)
	m.unsent.asks = append(m.unsent.asks, proto.CloneOf(message))
	m.changed.wake()
	return id
}

// Cancel lowers what an ask still waits for by count, or withdraws it if count is
// zero. Grants that are already among the events still arrive.
func (m *Master) Cancel(id AskID, count int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	ask := m.asks[id]
	if ask == nil || count < 0 {
		return
	}
	if count == 0 || count >= int(ask.GetCount()) {
		count = 0
		delete(m.asks, id)
	}
	ask.Count -= int32(count)
	m.unsent.cancels = append(m.unsent.cancels, &pb.Cancel{AskId: uint64(id), Count: int32(count)})
	m.changed.wake()
}

// SetBlacklist replaces the list of nodes on which the application wants no containers.
func (m *Master) SetBlacklist(nodes ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.blacklist = &pb.Blacklist{Nodes: slices.Clone(nodes)}
	m.unsent.blacklist = m.blacklist
	m.changed.wake()
}

// SetProgress replaces what watchers see, with a copy of progress. It is cheap to
// call often: only the latest is sent, a few times a second and with the verdict.
func (m *Master) SetProgress(progress *Progress) {
	progress = proto.CloneOf(progress)
	if progress == nil {
		progress = &Progress{}
	}
	if 1 < progress.Fraction && progress.Fraction < 1+1e-9 { // as nine ninths are, when added up
		progress.Fraction = 1
	}
	// A protobuf string must be UTF-8, and names often come from users' data.
	texts := []*string{&progress.Status}
	for _, stage := range progress.GetStages() {
		texts = append(texts, &stage.Name)
		for i := range stage.GetAfter() {
			texts = append(texts, &stage.After[i])
		}
	}
	for _, counter := range progress.GetCounters() {
		texts = append(texts, &counter.Group, &counter.Name)
	}
	for _, text := range texts {
		*text = strings.ToValidUTF8(*text, "\uFFFD")
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.progress, m.unsent.progress = progress, progress
	m.progressed.wake()
}

// SetTrackingURL puts the address of the framework's own page in the application's report.
func (m *Master) SetTrackingURL(address string) error {
	u, err := url.Parse(address)
	isWeb := err == nil && (u.Scheme == "http" || u.Scheme == "https")
	if !isWeb || len(address) > maxURL || !utf8.ValidString(address) {
		return fmt.Errorf("the tracking URL %.80q must start with http:// or https://, and have at most %d bytes", address, maxURL)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.trackingURL, m.unsent.trackingURL = address, &address
	m.changed.wake()
	return nil
}

const maxURL = 1024
