package amsdk

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

// A cluster is a model of a ResourceManager and one node, behind a network that
// can lose and repeat messages. It runs on synctest's clock.
type cluster struct {
	bobbinv1connect.UnimplementedContainerServiceHandler
	bobbinv1connect.UnimplementedMasterServiceHandler
	t   *testing.T
	mux http.ServeMux

	mu sync.Mutex
	// slots is how many containers fit. faults is the chance of each kind of fault.
	slots  int
	faults float64
	random *rand.Rand
	// behave says how long a program runs and how it ends.
	behave func(*Launch) (time.Duration, ExitReason)
	// refuse is the node's answer to every launch, if it is set.
	refuse error
	over   bool

	session, sequence uint64
	lastAnswer        *pb.AllocateResponse
	asks              []*pb.Ask
	events            []*pb.Event
	news              chan struct{}
	containers        map[string]*ContainerStatus
	live              int
	attempt           int32
	saved             map[string][]byte

	// What the tests look at.
	launches        []*Launch
	allocates       int
	peak, peakAsked int
	blacklist       []string
	progress        *Progress
	tasks           []*TaskAttempt
	verdict         *pb.FinishApplicationRequest
}

// simulate calls test with a cluster of four slots whose programs take a second.
func simulate(t *testing.T, test func(*testing.T, *cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{
			t: t, slots: 4, attempt: 1, saved: map[string][]byte{}, random: rand.New(rand.NewPCG(0, 0)),
			news: make(chan struct{}), containers: map[string]*ContainerStatus{},
			behave: func(*Launch) (time.Duration, ExitReason) { return time.Second, Completed },
		}
		c.mux.Handle(bobbinv1connect.NewMasterServiceHandler(c, rpc.HandlerOptions()))
		c.mux.Handle(bobbinv1connect.NewContainerServiceHandler(c, rpc.HandlerOptions()))
		test(t, c)
	})
}

func (c *cluster) register() *Master {
	m, err := Register(c.t.Context(), Options{Transport: c})
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(m.Close)
	return m
}

func (c *cluster) with(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

func (c *cluster) RoundTrip(r *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	var loseRequest, repeat, loseAnswer bool
	c.with(func() {
		happens := func() bool { return c.random.Float64() < c.faults }
		loseRequest, repeat, loseAnswer = happens(), happens(), happens()
		if c.random.Float64() < c.faults*c.faults {
			c.restart()
		}
	})
	serve := func() *http.Response {
		request, recorder := r.Clone(r.Context()), httptest.NewRecorder()
		request.Body = io.NopCloser(bytes.NewReader(body))
		c.mux.ServeHTTP(recorder, request)
		return recorder.Result()
	}
	if loseRequest {
		return nil, errors.New("request lost")
	}
	if repeat {
		serve().Body.Close()
	}
	response := serve()
	if loseAnswer {
		return nil, errors.New("answer lost")
	}
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return response, nil
}

// restart forgets the session, with its asks and the events that were not fetched.
func (c *cluster) restart() {
	c.session++
	c.sequence, c.asks, c.events = 0, nil, nil
	c.wake()
}

func (c *cluster) wake() {
	close(c.news)
	c.news = make(chan struct{})
}

func (c *cluster) post(event *pb.Event) {
	c.events = append(c.events, proto.CloneOf(event))
	c.wake()
}

func (c *cluster) check(session uint64) error {
	switch {
	case c.over:
		return rpc.Errorf(connect.CodePermissionDenied, "the attempt is over")
	case session != c.session:
		return rpc.Errorf(connect.CodeAborted, "no such session")
	}
	return nil
}

func (c *cluster) RegisterMaster(_ context.Context, r *pb.RegisterMasterRequest) (*pb.RegisterMasterResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.restart()
	answer := &pb.RegisterMasterResponse{Session: c.session, Attempt: c.attempt}
	for id, status := range c.containers {
		switch held := slices.Contains(r.GetHolding(), id); {
		case status.GetState() == pb.ContainerState_CONTAINER_STATE_RUNNING:
			answer.Running = append(answer.Running, proto.CloneOf(status))
		case status.GetState() == pb.ContainerState_CONTAINER_STATE_ENDED && held:
			c.post(&pb.Event{Kind: &pb.Event_Exited{Exited: status}})
		case status.GetReason() == Completed:
			answer.Completed = append(answer.Completed, proto.CloneOf(status))
		case status.GetReason() == Failed:
			answer.Failed = append(answer.Failed, proto.CloneOf(status))
		case !held:
			c.end(id, Killed)
		}
	}
	return answer, c.check(c.session)
}

func (c *cluster) Allocate(_ context.Context, r *pb.AllocateRequest) (*pb.AllocateResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.check(r.GetSession()); err != nil || r.GetSequence() == c.sequence {
		return c.lastAnswer, err
	}
	c.sequence++
	if r.GetSequence() != c.sequence {
		c.t.Errorf("sequence %d came where %d was due", r.GetSequence(), c.sequence)
	}
	c.allocates++
	c.tasks = append(c.tasks, r.GetTasks()...)
	c.lastAnswer = &pb.AllocateResponse{}
	for _, ask := range r.GetAsks() {
		if ask.GetResource().GetMemoryBytes() > int64(GiB) {
			c.lastAnswer.Refusals = append(c.lastAnswer.Refusals, &pb.Refusal{AskId: ask.GetId(), Reason: "no node is that large"})
		} else {
			c.asks = append(c.asks, ask)
		}
	}
	for _, cancel := range r.GetCancels() {
		for _, ask := range c.asks {
			if ask.GetId() == cancel.GetAskId() {
				ask.Count = max(0, ask.GetCount()-cancel.GetCount())
				if cancel.GetCount() == 0 {
					ask.Count = 0
				}
			}
		}
	}
	for _, id := range r.GetReleases() {
		c.end(id, Killed)
	}
	if r.GetBlacklist() != nil {
		c.blacklist = r.GetBlacklist().GetNodes()
	}
	if r.GetProgress() != nil {
		c.progress = r.GetProgress()
	}
	c.schedule()
	return c.lastAnswer, nil
}

func (c *cluster) schedule() {
	asked := 0
	for _, ask := range c.asks {
		asked += int(ask.GetCount())
		for ask.GetCount() > 0 && c.live < c.slots && (!ask.GetGang() || c.live+int(ask.GetCount()) <= c.slots) {
			id := fmt.Sprint("c", len(c.containers))
			c.containers[id] = &ContainerStatus{Id: id, Node: "n1", State: pb.ContainerState_CONTAINER_STATE_GRANTED}
			c.post(&pb.Event{Kind: &pb.Event_Granted{Granted: &pb.Grant{ContainerId: id, Token: id, AskId: ask.GetId(), Node: "n1"}}})
			ask.Count--
			c.live++
		}
	}
	c.peak, c.peakAsked = max(c.peak, c.live), max(c.peakAsked, asked)
}

func (c *cluster) end(id string, reason ExitReason) {
	if status := c.containers[id]; status.GetState() != pb.ContainerState_CONTAINER_STATE_ENDED {
		status.State, status.Reason = pb.ContainerState_CONTAINER_STATE_ENDED, reason
		c.live--
		c.post(&pb.Event{Kind: &pb.Event_Exited{Exited: status}})
		c.schedule()
	}
}

func (c *cluster) AwaitEvents(ctx context.Context, r *pb.AwaitEventsRequest) (*pb.AwaitEventsResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if news := c.news; c.check(r.GetSession()) == nil && r.GetCursor() == uint64(len(c.events)) {
		c.mu.Unlock()
		select {
		case <-news:
		case <-time.After(rpc.LongPoll):
		case <-ctx.Done():
		}
		c.mu.Lock()
	}
	if err := c.check(r.GetSession()); err != nil {
		return nil, err
	}
	return &pb.AwaitEventsResponse{Cursor: uint64(len(c.events)), Events: c.events[r.GetCursor():]}, nil
}

func (c *cluster) FinishApplication(_ context.Context, r *pb.FinishApplicationRequest) (*pb.FinishApplicationResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.verdict == nil {
		c.verdict = r
	}
	return &pb.FinishApplicationResponse{}, nil
}

func (c *cluster) StartContainer(_ context.Context, r *pb.StartContainerRequest) (*pb.StartContainerResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	status := c.containers[r.GetToken()]
	switch {
	case c.refuse != nil:
		return nil, c.refuse
	case status.GetState() != pb.ContainerState_CONTAINER_STATE_GRANTED:
		return nil, rpc.Errorf(connect.CodeAlreadyExists, "the token was used")
	}
	status.State, status.Started, status.Name = pb.ContainerState_CONTAINER_STATE_RUNNING, timestamppb.Now(), r.GetLaunch().GetName()
	c.launches = append(c.launches, r.GetLaunch())
	c.post(&pb.Event{Kind: &pb.Event_Started{Started: status}})
	duration, reason := c.behave(r.GetLaunch())
	time.AfterFunc(duration, func() { c.with(func() { c.end(r.GetToken(), reason) }) })
	return &pb.StartContainerResponse{}, nil
}

func (c *cluster) StopContainer(_ context.Context, r *pb.StopContainerRequest) (*pb.StopContainerResponse, error) {
	c.with(func() { c.end(r.GetContainerId(), r.GetReason()) })
	return &pb.StopContainerResponse{}, nil
}

func (c *cluster) GetContainer(_ context.Context, r *pb.GetContainerRequest) (*pb.GetContainerResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return &pb.GetContainerResponse{Status: proto.CloneOf(c.containers[r.GetContainerId()])}, nil
}

// ReadContainerLog has every program print its container's name.
func (c *cluster) ReadContainerLog(_ context.Context, r *pb.ReadContainerLogRequest) (*pb.ReadContainerLogResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return &pb.ReadContainerLogResponse{Page: &pb.LogPage{Data: []byte(c.containers[r.GetRange().GetContainerId()].GetName())}}, nil
}

func (c *cluster) SaveCheckpoint(_ context.Context, r *pb.SaveCheckpointRequest) (*pb.SaveCheckpointResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, entry := range r.GetEntries() {
		if len(entry.GetValue()) > MaxCheckpointValue {
			return nil, rpc.Errorf(connect.CodeInvalidArgument, "the value of %s is too large", entry.GetKey())
		}
		c.saved[entry.GetKey()] = entry.GetValue()
	}
	return &pb.SaveCheckpointResponse{}, nil
}

func (c *cluster) LoadCheckpoint(context.Context, *pb.LoadCheckpointRequest) (*pb.LoadCheckpointResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	page := &pb.LoadCheckpointResponse{}
	for key, value := range c.saved {
		page.Entries = append(page.Entries, &pb.CheckpointEntry{Key: key, Value: value})
	}
	return page, nil
}
