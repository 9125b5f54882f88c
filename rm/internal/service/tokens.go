package service

import (
	"context"
	"time"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/rm/internal/core"
	"github.com/bobbin-run/bobbin/rm/internal/registry"
)

// sign makes a container's token. It takes some microseconds, so it is done off the loop.
func (s *Service) sign(k core.Container) (string, error) {
	return s.keys.Load().Current.Sign(auth.Token{
		Container: k.ID, Master: k.Master, User: k.User, Node: k.Node, Resource: protocol.FromProto(k.Resource),
		Lease: k.Lease, Expires: time.Now().Add(s.config.TokenLifetime),
	})
}

func (s *Service) useKeys(c *core.Core, keys *registry.Keys) {
	s.verifier.SetKeys(keys.Public)
	s.keys.Store(keys)
	c.SetKeys(keys.Public)
}

// rollKeys moves on to the next signing key whenever it is time, until ctx ends.
func (s *Service) rollKeys(ctx context.Context) {
	for sleep(ctx, max(time.Until(s.keys.Load().Until), time.Second)) {
		keys, err := s.registry.Keys(time.Now(), s.config.KeyPeriod)
		if err == nil {
			err = s.loop.do(ctx, func(c *core.Core) error {
				s.useKeys(c, keys)
				return nil
			})
		}
		if err != nil && ctx.Err() == nil {
			s.config.Log.Warn("could not roll the signing key; the current one stays", "error", err)
		}
	}
}
