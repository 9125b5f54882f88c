package service

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/config"
	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/internal/storage/endpoint"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/core"
	"github.com/bobbin-run/bobbin/rm/internal/registry"
	"github.com/bobbin-run/bobbin/rm/internal/state"
	"github.com/bobbin-run/bobbin/rm/queues"
)

// Settings are the part of the config file that belongs to the whole cluster. Those in force are in
// the state. A reload changes them, and so does the start of a ResourceManager that can have no
// standby. A takeover never does, since the successor's file may be an old one.
type Settings struct {
	Queues               queues.Config
	Users                map[string]*pb.User
	Endpoints            endpoint.Set
	AdminName, AdminHash string
	// Blocks is all of the above as YAML, by top-level key. Comments and layout make no difference to it.
	Blocks map[string]string
}

// A ConfigFile is this ResourceManager's own.
type ConfigFile interface {
	// Name tells it from the files of other ResourceManagers.
	Name() string
	// Read hands the settings that the file has now to use.
	Read(use func(Settings) error) error
	// Parse turns [Settings.Blocks] back into settings.
	Parse(blocks map[string]string) (Settings, error)
}

// CheckFile returns an error that says how a file differs from the config in force, or nil if it does not.
func CheckFile(file ConfigFile, inForce *pb.ConfigInForce) error {
	// Another version may have stored the same settings in other words.
	current, err := file.Parse(inForce.Blocks)
	if err != nil {
		return err
	}
	return file.Read(func(own Settings) error { return difference(own, current, inForce) })
}

func difference(own, current Settings, inForce *pb.ConfigInForce) error {
	var keys []string
	for _, key := range slices.Sorted(maps.Keys(own.Blocks)) {
		if own.Blocks[key] != current.Blocks[key] {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	return fmt.Errorf("it differs in %s from the config in force, which came from %s at %s",
		strings.Join(keys, " and "), inForce.Source, inForce.Applied.AsTime().Format(time.RFC3339))
}

// recoverSettings decides what is in force as this ResourceManager takes over.
func (s *Service) recoverSettings() (Settings, error) {
	stored := &pb.ConfigInForce{}
	if err := s.config.Store.Get(state.ConfigKey, stored); err != nil && !errors.Is(err, state.ErrNotFound) {
		return Settings{}, err
	}
	s.inForce.Store(stored)
	if stored.Blocks == nil || !s.config.Elected {
		return s.config.Settings, nil
	}
	if err := CheckFile(s.config.File, stored); err != nil {
		s.mayBeStale = stored.Source != s.config.File.Name()
		s.config.Log.Warn("this ResourceManager's config file is not in force; see `bobbin admin config`", "cause", err)
	}
	return s.config.File.Parse(stored.Blocks)
}

// ConfigRecord is the record that puts a file's settings in force for whoever takes over next.
func ConfigRecord(settings Settings, file ConfigFile) *pb.ConfigInForce {
	return &pb.ConfigInForce{Blocks: settings.Blocks, Source: file.Name(), Applied: timestamppb.Now()}
}

// storeSettings makes the changes to the state that new settings need.
func (s *Service) storeSettings(settings Settings) error {
	if err := s.registry.Seed(settings.AdminName, settings.AdminHash, time.Now()); err != nil {
		return err
	}
	if maps.Equal(settings.Blocks, s.inForce.Load().Blocks) {
		return nil
	}
	record := ConfigRecord(settings, s.config.File)
	if err := s.config.Store.Commit(state.Write{Key: state.ConfigKey, Value: record}); err != nil {
		return state.WriteError(err)
	}
	s.inForce.Store(record)
	return nil
}

// useSettings applies all but the queues, which the core has been given already.
func (s *Service) useSettings(c *core.Core, settings Settings) {
	s.settings.Store(&settings)
	s.restoreQueueStates(c)
	s.registry.Configure(settings.Users)
	s.endpoints.Store(&settings.Endpoints)
	s.awsProfiles.Clear()
}

// restoreQueueStates stops and starts queues as administrators last did.
func (s *Service) restoreQueueStates(c *core.Core) {
	states := s.registry.QueueStates()
	for _, path := range slices.Sorted(maps.Keys(states)) {
		// The queue may have left the config file since, or its parent be stopped.
		_ = c.SetQueueState(path, states[path])
	}
}

// Reload puts the config file's settings in force, all or none. It returns where they have no effect.
func (s *Service) Reload(ctx context.Context, force bool) (overrides []*pb.Override, err error) {
	s.administering.Lock()
	defer s.administering.Unlock()
	err = s.config.File.Read(func(settings Settings) error {
		old := *s.settings.Load()
		if err := difference(settings, old, s.inForce.Load()); err != nil && s.mayBeStale && !force {
			return fmt.Errorf("%w. It differed already when this ResourceManager took over, so it may undo changes "+
				"that were made elsewhere: compare it with `bobbin admin config`, then run `bobbin admin queue reload --force`", err)
		}
		return s.loop.do(ctx, func(c *core.Core) error {
			before := s.registry.Overrides(c.Chain)
			if err := c.Reconfigure(settings.Queues); err != nil {
				return config.At(err, "scheduler")
			}
			if err := s.storeSettings(settings); err != nil {
				defer s.restoreQueueStates(c)
				return errors.Join(err, c.Reconfigure(old.Queues))
			}
			s.useSettings(c, settings)
			s.mayBeStale = false
			overrides = registry.Conflicts(before, s.registry.Overrides(c.Chain))
			return nil
		})
	})
	s.logOverrides(overrides)
	return overrides, err
}

// Hangup is Reload for a signal, which passes no interceptor, so it is audited here.
func (s *Service) Hangup(ctx context.Context) error {
	_, err := s.Reload(ctx, false)
	s.record(&caller{name: "a signal"}, "ReloadQueues", s.config.File.Name(), err)
	return err
}

func (s *Service) logOverrides(overrides []*pb.Override) {
	for _, o := range overrides {
		s.config.Log.Warn("a command overrides the config file", "what", o.Description, "undo", o.Undo)
	}
}

func (s adminService) ReloadQueues(ctx context.Context, request *pb.ReloadQueuesRequest) (*pb.ReloadQueuesResponse, error) {
	overrides, err := s.Reload(ctx, request.Force)
	if err != nil {
		return nil, rpc.Errorf(connect.CodeFailedPrecondition, "%w; the configuration in force stays", err)
	}
	return &pb.ReloadQueuesResponse{Overrides: overrides, Standbys: s.config.Elected}, nil
}

func (s adminService) GetConfig(ctx context.Context, _ *pb.GetConfigRequest) (*pb.GetConfigResponse, error) {
	response := &pb.GetConfigResponse{InForce: s.inForce.Load(), File: s.config.File.Name()}
	if err := CheckFile(s.config.File, response.InForce); err != nil {
		response.Difference = err.Error()
	}
	return response, s.loop.do(ctx, func(c *core.Core) error {
		response.Overrides = registry.Conflicts(nil, s.registry.Overrides(c.Chain))
		return nil
	})
}

func (s adminService) ResetQueue(ctx context.Context, request *pb.ResetQueueRequest) (*pb.ResetQueueResponse, error) {
	s.administering.Lock()
	defer s.administering.Unlock()
	queue, err := s.configured(ctx, request.Queue)
	if err != nil {
		return nil, err
	}
	if _, byCommand := s.registry.QueueStates()[queue.Path()]; byCommand {
		// The core goes before the registry, since the scheduler may refuse the change.
		err := s.loop.do(ctx, func(c *core.Core) error { return c.SetQueueState(queue.Path(), queue.Own().Stopped) })
		if err != nil {
			return nil, err
		}
	}
	return &pb.ResetQueueResponse{}, s.registry.ResetQueue(queue.Path())
}
