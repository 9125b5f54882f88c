package service

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/internal/version"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/core"
	"github.com/bobbin-run/bobbin/rm/internal/objects"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

// samplePeriods are those of the series that are kept: for 24 minutes, three hours and a day.
var samplePeriods = [...]time.Duration{2 * time.Second, 15 * time.Second, 2 * time.Minute}

const samplesPerSeries = 720

// loadSeries remembers the cluster's load, more coarsely the longer ago it was.
type loadSeries struct {
	mu     sync.Mutex
	series [len(samplePeriods)][]*pb.ClusterSample
}

func (l *loadSeries) add(sample *pb.ClusterSample) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, series := range l.series {
		slot := func(s *pb.ClusterSample) time.Time { return s.Time.AsTime().Truncate(samplePeriods[i]) }
		if n := len(series); n == 0 || slot(sample).After(slot(series[n-1])) { // the first sample of each period
			l.series[i] = append(series[max(0, n+1-samplesPerSeries):], sample)
		}
	}
}

// since returns samples from the finest series that reaches back far enough.
func (l *loadSeries) since(start time.Time) []*pb.ClusterSample {
	l.mu.Lock()
	defer l.mu.Unlock()
	var series []*pb.ClusterSample
	for _, series = range l.series {
		if len(series) < samplesPerSeries || !series[0].Time.AsTime().After(start) {
			break
		}
	}
	return slices.DeleteFunc(slices.Clone(series), func(s *pb.ClusterSample) bool {
		return s.Time.AsTime().Before(start)
	})
}

func (s *Service) sample(ctx context.Context) (*pb.ClusterSample, error) {
	return query(ctx, s.loop, func(c *core.Core) (*pb.ClusterSample, error) { return c.Sample(), nil })
}

// loadObject is where the history keeps the series for the next ResourceManager.
const loadObject = "load"

func (l *loadSeries) restore(ctx context.Context, history objects.Store) error {
	object, err := history.Get(ctx, loadObject, 0, objects.ToEnd)
	if err != nil {
		return err
	}
	defer object.Close()
	var stored state.LoadHistory
	data, err := io.ReadAll(object)
	if err := cmp.Or(err, proto.Unmarshal(data, &stored)); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range min(len(stored.Series), len(l.series)) {
		l.series[i] = stored.Series[i].Samples
	}
	return nil
}

func (l *loadSeries) save(ctx context.Context, history objects.Store) error {
	var stored state.LoadHistory
	l.mu.Lock()
	for _, series := range l.series {
		stored.Series = append(stored.Series, &state.LoadSeries{Samples: series})
	}
	l.mu.Unlock()
	data, err := proto.Marshal(&stored)
	if err != nil {
		return err
	}
	return history.Put(ctx, loadObject, bytes.NewReader(data))
}

func (s *Service) sampleLoad(ctx context.Context) {
	const samplesPerSave = 15
	history := s.config.History.Objects
	if err := s.load.restore(ctx, history); err != nil && !errors.Is(err, fs.ErrNotExist) && ctx.Err() == nil {
		s.config.Log.Warn("the charts of load start anew, since the earlier samples cannot be read", "error", err)
	}
	for n := 0; sleep(ctx, samplePeriods[0]); n++ {
		if sample, err := s.sample(ctx); err == nil {
			s.load.add(sample)
		}
		if n%samplesPerSave == 0 {
			_ = s.load.save(ctx, history) // The next save holds the same samples, and the history reports a store that is down.
		}
	}
}

func (s clientService) GetCluster(ctx context.Context, request *pb.GetClusterRequest) (*pb.GetClusterResponse, error) {
	now, err := s.sample(ctx)
	response := &pb.GetClusterResponse{Now: now, ActiveSince: timestamppb.New(s.began), Version: version.Read().Version}
	if window := request.Window.AsDuration(); window > 0 {
		response.Samples = s.load.since(time.Now().Add(-window))
	}
	return response, err
}

func (s clientService) GetNode(ctx context.Context, request *pb.GetNodeRequest) (*pb.GetNodeResponse, error) {
	return query(ctx, s.loop, func(c *core.Core) (*pb.GetNodeResponse, error) {
		response, rights := &pb.GetNodeResponse{Node: c.Node(request.Name)}, s.rightsOf(c, callerOf(ctx).user)
		if response.Node == nil {
			return nil, rpc.Errorf(connect.CodeNotFound, "there is no node %.80q; `bobbin node list` shows them",
				request.Name)
		}
		for app, container := range c.ContainersOn(request.Name) {
			if rights.view(app) {
				response.Containers = append(response.Containers, container)
			}
		}
		return response, nil
	})
}
