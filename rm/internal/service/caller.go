package service

import (
	"context"
	"net"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// A role says what kind of party a credential belongs to. Roles are bits, so that a rule can allow
// several.
type role int

const (
	roleUser role = 1 << iota
	roleAdmin
	roleMaster
	roleTask
	roleNode
	roleJoiner
	roleScraper
	roleStandby

	// anyone is the rule of a route that needs no credential.
	anyone role = -1
)

// A caller is who made a request. The zero value is the ResourceManager itself.
type caller struct {
	role   role
	name   string // as the audit log has it
	remote string

	user      *pb.User      // of a user or an administrator
	userToken *pb.UserToken // the one that the user showed
	token     auth.Token    // of a master or a task
	node      string        // of a node or a joiner
	secret    string        // of a joiner

	// urgent calls are those of nodes, and those of the admin service.
	urgent bool
	// loopSlots is from the caller's allowance. A call takes a slot while it waits for the loop.
	loopSlots chan struct{}
}

type callerKey struct{}

func callerOf(ctx context.Context) *caller {
	if c, ok := ctx.Value(callerKey{}).(*caller); ok {
		return c
	}
	return &caller{urgent: true}
}

func (c *caller) isTenant() bool { return !c.urgent }

// identify returns the caller, also when it fails. A bearer token wins over a
// certificate, so that a call that a node relays never gets the node's rights.
func (s *Service) identify(from rpc.Peer, route, secret string) (*caller, error) {
	c := &caller{name: "nobody", remote: from.Address}
	switch {
	case rules[ruleFor(route)].roles == anyone: // each host has an allowance of its own
		host, _, _ := net.SplitHostPort(from.Address)
		c.name = "someone at " + host
	case secret != "" && auth.Hash(secret) == s.config.MetricsHash:
		c.role, c.name = roleScraper, "the reader of metrics"
	case strings.HasPrefix(secret, auth.JoinSecret):
		c.node = s.registry.Joiner(secret, time.Now())
		if c.node == "" {
			return c, rpc.Errorf(connect.CodeUnauthenticated,
				"the join token is unknown or has expired; get another with: bobbin admin node token")
		}
		c.role, c.name, c.secret = roleJoiner, "joining node "+c.node, secret
	case strings.Count(secret, ".") == 2: // a container's token, which is a JWT
		var err error
		if c.token, err = s.verifier.Verify(secret, time.Now()); err != nil {
			return c, connect.NewError(connect.CodeUnauthenticated, err)
		}
		c.role, c.name = roleTask, c.token.Container.String()
		if c.token.Master {
			c.role = roleMaster
		}
	case secret != "":
		return c, s.authenticate(c, secret)
	default:
		peer, _ := auth.PeerOf(from.TLS)
		if peer.Manager {
			c.role, c.name = roleStandby, "a standby"
			break
		}
		if peer.Node == "" {
			return c, rpc.Errorf(connect.CodeUnauthenticated,
				"a credential is needed: send the token of a client file as a bearer token")
		}
		c.role, c.name, c.node = roleNode, peer.String(), peer.Node
	}
	return c, nil
}
