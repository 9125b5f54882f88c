package service

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/core"
	"github.com/bobbin-run/bobbin/rm/internal/registry"
)

// A rotation has three stages, and the authority's file starts the first and the last.
//
//  1. The file has a new authority beside the old. Everyone comes to trust both.
//  2. Once all ResourceManagers and all nodes that are up do, the new one signs, and nodes renew.
//  3. The file has only the new one. Everyone drops the old, and secrets are sealed again.

// What a daemon has yet to do.
const (
	stepTrust = "trust the new authority"
	stepRenew = "get a certificate from the new authority"
	stepDrop  = "drop the old authority"
)

const rotationInterval = time.Second

// nextStep returns what a daemon has yet to do to be in line with ring, or "".
func nextStep(ring *auth.Keyring, kind string, use *pb.AuthorityUse) string {
	newest := ring.Newest().ID()
	switch {
	case ring.Original():
		return ""
	case !slices.Contains(use.GetTrusted(), newest):
		return stepTrust
	case kind == registry.NodeKind && use.Issuer != newest:
		return stepRenew
	case !ring.Rotating() && len(use.Trusted) > 1:
		return stepDrop
	}
	return ""
}

// pendingDaemons lists those that have yet to move. Nodes that may not take part are left out.
func (s *Service) pendingDaemons(ctx context.Context, ring *auth.Keyring) (pending []*pb.PendingDaemon, _ error) {
	nodes, err := query(ctx, s.loop, func(c *core.Core) ([]*pb.NodeReport, error) {
		return slices.DeleteFunc(c.Nodes(), func(node *pb.NodeReport) bool { return c.CheckNode(node.Name) != nil }), nil
	})
	if err != nil {
		return nil, err
	}
	add := func(kind, name string, use *pb.AuthorityUse, down bool) {
		if step := nextStep(ring, kind, use); step != "" {
			pending = append(pending, &pb.PendingDaemon{Kind: kind, Name: name, Step: step, Down: down})
		}
	}
	if s.config.Advertised != "" { // Without standbys, any that are known came with a backup.
		uses := s.registry.AuthorityUses(registry.ManagerKind)
		delete(uses, s.config.Advertised)
		for _, name := range slices.Sorted(maps.Keys(uses)) {
			add(registry.ManagerKind, name, uses[name], false)
		}
	}
	uses := s.registry.AuthorityUses(registry.NodeKind)
	for _, node := range nodes {
		add(registry.NodeKind, node.Name, uses[node.Name], node.State > pb.NodeState_NODE_STATE_DECOMMISSIONING)
	}
	return pending, nil
}

// chooseSigner has the old authority sign until the registry says that the new one does.
func (s *Service) chooseSigner() error {
	ring := s.config.Authority.Ring()
	signer := ring.Authorities[0].ID()
	if s.registry.Signer() == ring.Newest().ID() {
		signer = ring.Newest().ID()
	}
	return s.config.Authority.SignWith(signer)
}

// driveRotations takes each step that has become possible, until ctx ends.
func (s *Service) driveRotations(ctx context.Context) {
	var settled *auth.Keyring // the last one that left nothing to do
	for {
		if ring := s.config.Authority.Ring(); ring != settled {
			done, err := s.advanceRotation(ctx, ring)
			if err != nil && ctx.Err() == nil {
				s.config.Log.Warn("could not go on with the rotation of the authority; will try again", "error", err)
			}
			if done && err == nil {
				settled = ring
			}
		}
		if !sleep(ctx, rotationInterval) {
			return
		}
	}
}

func (s *Service) advanceRotation(ctx context.Context, ring *auth.Keyring) (done bool, _ error) {
	if name := s.config.Advertised; name != "" {
		if err := s.registry.SetAuthorityUse(registry.ManagerKind, name, &pb.AuthorityUse{Trusted: ring.IDs()}); err != nil {
			return false, err
		}
	}
	if ring.Original() {
		return true, nil
	}
	if err := s.auditKeyring(ring); err != nil {
		return false, err
	}
	if !ring.Rotating() {
		return true, s.registry.Reseal(s.config.Sealer().Reseal)
	}
	if newest := ring.Newest().ID(); s.registry.Signer() != newest {
		pending, err := s.pendingDaemons(ctx, ring)
		// A node that is down learns the new authority as it comes back.
		holdsUp := func(d *pb.PendingDaemon) bool { return d.Step == stepTrust && !d.Down }
		if err != nil || slices.ContainsFunc(pending, holdsUp) {
			return false, err
		}
		if err := s.registry.SetSigner(newest); err != nil {
			return false, err
		}
		s.config.Log.Info("the new authority signs from now on", "authority", newest)
		s.record(authorityFile, "SwitchAuthority", newest+" signs", nil)
	}
	return true, s.chooseSigner()
}

// authorityFile is the caller in the audit log for the steps of a rotation, since no call makes them.
var authorityFile = &caller{name: "the authority's file"}

// auditKeyring records a change of the authority's file, once for the whole cluster.
func (s *Service) auditKeyring(ring *auth.Keyring) error {
	if slices.Equal(s.registry.AuditedAuthorities(), ring.IDs()) {
		return nil
	}
	action := "RetireAuthority"
	if ring.Rotating() {
		action = "RotateAuthority"
	}
	s.record(authorityFile, action, "in force: "+strings.Join(ring.IDs(), " and "), nil)
	return s.registry.SetAuditedAuthorities(ring.IDs())
}

// authorityService is what daemons, users and administrators call about the authority.
type authorityService struct{ *Service }

func (s authorityService) GetAuthority(context.Context, *pb.GetAuthorityRequest) (*pb.GetAuthorityResponse, error) {
	return &pb.GetAuthorityResponse{Ca: s.config.Authority.PEM()}, nil
}

func (s authorityService) ReportAuthority(
	ctx context.Context, request *pb.ReportAuthorityRequest,
) (*pb.ReportAuthorityResponse, error) {
	const maxTrusted = 8
	trusted, issuer := request.Use.GetTrusted(), request.Use.GetIssuer()
	malformed := func(id string) bool { return len(id) != auth.IDLength }
	if len(trusted) == 0 || len(trusted) > maxTrusted || slices.ContainsFunc(trusted, malformed) || len(issuer) > auth.IDLength {
		return nil, invalid(errors.New("want the ids of 1 to 8 trusted authorities"))
	}
	use, response := &pb.AuthorityUse{Trusted: trusted, Issuer: issuer}, &pb.ReportAuthorityResponse{}
	if who := callerOf(ctx); who.role == roleNode {
		if s.config.Authority.Ring().Original() {
			return response, nil // The node reports again when a rotation starts.
		}
		return response, s.registry.SetAuthorityUse(registry.NodeKind, who.node, use)
	}
	if _, err := rpc.ParseAddress(request.Manager); err != nil {
		return nil, invalid(err)
	}
	return response, s.registry.SetAuthorityUse(registry.ManagerKind, request.Manager, use)
}

func (s authorityService) GetRotation(ctx context.Context, _ *pb.GetRotationRequest) (*pb.GetRotationResponse, error) {
	_ = s.config.RereadAuthority() // The caller may have just changed the file. A fault in it is logged, and changes nothing.
	ring, signer := s.config.Authority.Ring(), s.config.Authority.Signer()
	pending, err := s.pendingDaemons(ctx, ring)
	response := &pb.GetRotationResponse{Ca: ring.PEM(), Pending: pending}
	for _, a := range ring.Authorities {
		response.Authorities = append(response.Authorities,
			&pb.AuthorityReport{Id: a.ID(), Expires: timestamppb.New(a.Expires()), Signs: a.ID() == signer.ID()})
	}
	return response, err
}

func (s authorityService) ForgetManager(
	_ context.Context, request *pb.ForgetManagerRequest,
) (*pb.ForgetManagerResponse, error) {
	return &pb.ForgetManagerResponse{}, s.registry.ForgetManager(request.Manager)
}
