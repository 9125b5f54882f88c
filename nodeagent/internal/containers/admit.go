package containers

import (
	"context"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/nodeagent/internal/files"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const (
	// keysWait is how long a call waits for the keys that verify tokens. They come in the
	// answer to the node's registration, and a call can arrive just before that.
	keysWait = 2 * time.Second
	// maxTemporary bounds the temporary paths of one application on one node.
	maxTemporary = 1000
)

// Authenticate returns what a token says, unless it is a superseded master's.
func (m *Manager) Authenticate(ctx context.Context, text string) (auth.Token, error) {
	token, err := m.verify(ctx, text)
	if err != nil || !token.Master {
		return token, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if app := m.apps[token.Container.Application]; app != nil {
		return token, app.admitAttempt(token.Container.Attempt)
	}
	return token, nil
}

func (m *Manager) verify(ctx context.Context, text string) (auth.Token, error) {
	ctx, cancel := context.WithTimeout(ctx, keysWait)
	defer cancel()
	select {
	case <-m.ordered:
	case <-ctx.Done():
		return auth.Token{}, rpc.Errorf(connect.CodeUnavailable, "node %s has not reached the ResourceManager yet", m.config.Node)
	}
	token, err := m.verifier.Verify(text, time.Now())
	if err != nil {
		return token, connect.NewError(connect.CodeUnauthenticated, err)
	}
	return token, nil
}

// Start accepts launches, from a master or, if that is nil, from the ResourceManager. It returns
// an error or nil for each, once their tokens are recorded as spent.
func (m *Manager) Start(ctx context.Context, master *auth.Token, starts ...*pb.StartContainerRequest) []error {
	errs, accepted := make([]error, len(starts)), make([]*Container, len(starts))
	for i, start := range starts {
		if i > 0 && rpc.Transient(errs[i-1]) { // The rest would each wait as long, to meet the same.
			errs[i] = errs[i-1]
		} else {
			accepted[i], errs[i] = m.accept(ctx, master, start.GetToken(), start.GetLaunch())
		}
	}
	for _, c := range accepted {
		if c != nil {
			<-c.recorded
		}
	}
	return errs
}

func (m *Manager) accept(ctx context.Context, master *auth.Token, text string, launch *pb.Launch) (*Container, error) {
	token, err := m.verify(ctx, text)
	if err != nil {
		return nil, err
	}
	if err := m.checkToken(master, token); err != nil {
		return nil, err
	}
	if err := m.checkLaunch(token, launch); err != nil {
		return nil, err
	}
	policy, err := m.permit(ctx, token, launch)
	if err != nil {
		return nil, err
	}
	return m.admit(token, text, launch, policy)
}

func (m *Manager) checkToken(master *auth.Token, token auth.Token) error {
	id := token.Container
	switch {
	case token.Node != m.config.Node:
		return rpc.Errorf(connect.CodePermissionDenied, "the token of %v is for node %s, and this is %s", id, token.Node, m.config.Node)
	case master == nil:
	case token.Master:
		return rpc.Errorf(connect.CodePermissionDenied, "only the ResourceManager starts a master")
	case id.Application != master.Container.Application:
		return rpc.Errorf(connect.CodePermissionDenied, "the token is another application's")
	case id.Attempt != master.Container.Attempt:
		return rpc.Errorf(connect.CodePermissionDenied, "%v was granted to another attempt", id)
	}
	// admit checks this again. Checking now gives a repeated start the right error, where
	// fetching the policy of an application that has ended would fail with another.
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.checkUnspent(token)
}

func (m *Manager) checkUnspent(token auth.Token) error {
	id := token.Container
	app := m.apps[id.Application]
	switch {
	case m.closing:
		return rpc.Errorf(connect.CodeUnavailable, "node %s is shutting down", m.config.Node)
	case app == nil:
		return nil
	case app.containers[id] != nil:
		return rpc.Errorf(connect.CodeAlreadyExists, "the token of %v has been used before, or the container was stopped", id)
	case app.forgotten != serial{} && !serialOf(id).after(app.forgotten):
		return rpc.Errorf(connect.CodeFailedPrecondition,
			"%v was granted so long ago that node %s no longer knows whether it has run", id, m.config.Node)
	case app.gone != nil:
		return rpc.Errorf(connect.CodeFailedPrecondition, "%v has ended", app.id)
	default:
		return app.admitAttempt(id.Attempt)
	}
}

func (m *Manager) checkLaunch(token auth.Token, launch *pb.Launch) error {
	if err := protocol.CheckLaunch(launch); err != nil {
		return connect.NewError(connect.CodeInvalidArgument, err)
	}
	builtin := launch.GetBuiltin()
	switch {
	case builtin != nil && !slices.Contains(m.config.Builtins, builtin.GetName()):
		return rpc.Errorf(connect.CodeInvalidArgument,
			"node %s has no built-in %q; it has %q", m.config.Node, builtin.GetName(), m.config.Builtins)
	case launch.GetPids() > m.config.Limits.MaxPids:
		return rpc.Errorf(connect.CodeInvalidArgument,
			"node %s allows a container at most %d processes (limits.max_pids)", m.config.Node, m.config.Limits.MaxPids)
	case !within(token.Resource, m.config.Capacity):
		return rpc.Errorf(connect.CodeResourceExhausted,
			"the container takes %v, and all of node %s is %v", token.Resource, m.config.Node, m.config.Capacity)
	}
	return nil
}

// permit returns the policy, if it allows the launch. If the cached policy refuses,
// it fetches a fresh one first: the operator may have just granted what is missing.
func (m *Manager) permit(ctx context.Context, token auth.Token, launch *pb.Launch) (policy, error) {
	var p policy
	m.mu.Lock()
	if app := m.apps[token.Container.Application]; app != nil {
		p = app.policy
	}
	m.mu.Unlock()
	if p.stale() || protocol.Permit(p.Policy, launch) != nil {
		var err error
		if p, err = m.fetchPolicy(ctx, token.Container.Application); err != nil {
			return p, err
		}
	}
	err := protocol.Permit(p.Policy, launch)
	if err == nil && len(launch.GetPaths()) > 0 {
		err = files.CheckAccount(p.GetAccount())
	}
	if err != nil {
		return p, connect.NewError(connect.CodePermissionDenied, err)
	}
	return p, nil
}

func (m *Manager) admit(token auth.Token, text string, launch *pb.Launch, p policy) (*Container, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.checkUnspent(token); err != nil {
		return nil, err
	}
	app := m.application(token.Container.Application)
	if err := app.addLaunch(p, launch.GetPaths()); err != nil {
		return nil, err
	}
	role := pb.ContainerRole_CONTAINER_ROLE_TASK
	if token.Master {
		role = pb.ContainerRole_CONTAINER_ROLE_MASTER
	}
	app.user, app.attempt = token.User, max(app.attempt, token.Container.Attempt)
	c := m.add(
		app,
		token.Container,
		&pb.ContainerStatus{Role: role, Name: launch.GetName(), Resource: protocol.ToProto(token.Resource), Lease: token.Lease},
	)
	c.launch = launch
	c.setToken(text, token.Expires)
	m.reportSoon()
	m.workers.Go(func() { c.run(steps) })
	signal(m.renewal)
	return c, nil
}
