package rm

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"time"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/config"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
	"github.com/bobbin-run/bobbin/rm/internal/authority"
	"github.com/bobbin-run/bobbin/rm/internal/service"
)

// certify follows the authority's file, and keeps the ResourceManager's certificates fresh.
func (s *Server) certify(parts *service.Config, c Config) error {
	keeper := &authority.Keeper{Hosts: c.Hosts, Lifetime: c.Timeouts.Certificate}
	err := s.watch(parts.Log, func() error {
		text, err := config.Read(c.Authority)
		if err != nil {
			return fmt.Errorf("read the cluster's authority: %w", err)
		}
		if err := keeper.Load(text); err != nil {
			return fmt.Errorf("%s: %w", c.Authority, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	identity, log := keeper.Identity(), parts.Log
	parts.Authority, parts.Identity, parts.RereadAuthority = keeper, identity, s.ReloadCertificates
	s.workers.Go(func() { identity.KeepFresh(s.background, log, func(context.Context) error { return keeper.Renew() }) })
	return s.showOrganisation(identity, c, log)
}

// sealerFor returns the source of what encrypts users' secrets. The keys come from the authority,
// which neither etcd nor a backup holds. A cluster that ends with its process keeps its key in
// memory, so what it leaves behind cannot be read.
func sealerFor(keeper *authority.Keeper, durable bool) (func() authority.Sealer, error) {
	if durable {
		return keeper.Sealer, nil
	}
	key := make([]byte, 32)
	rand.Read(key)
	sealer, err := authority.NewSealer(key)
	return func() authority.Sealer { return sealer }, err
}

// reportAsStandby tells the active ResourceManager which authorities this one has, so that no
// rotation goes ahead without it.
func (s *Server) reportAsStandby(parts service.Config) {
	transport := rpc.NewTransport(parts.Identity, auth.ManagerName)
	defer transport.CloseIdleConnections()
	var logged string
	for {
		if leader := s.election.Leader(); leader != "" && s.active.Load() == nil {
			err := reportAuthorities(s.background, &http.Client{Transport: transport}, leader, parts)
			if err != nil && s.background.Err() == nil && err.Error() != logged {
				logged = err.Error()
				parts.Log.Warn("could not report to the active ResourceManager; it may be down, older, or have another authority.pem",
					"active", leader, "error", err)
			}
		}
		select {
		case <-s.background.Done():
			return
		case <-time.After(watchInterval):
		}
	}
}

func reportAuthorities(ctx context.Context, client *http.Client, leader string, parts service.Config) error {
	ctx, cancel := rpc.Poll(ctx)
	defer cancel()
	active := bobbinv1connect.NewAuthorityServiceClient(client, leader, rpc.ClientOptions())
	use := &pb.AuthorityUse{Trusted: parts.Authority.Ring().IDs()}
	_, err := active.ReportAuthority(ctx, &pb.ReportAuthorityRequest{Use: use, Manager: parts.Advertised})
	return err
}
