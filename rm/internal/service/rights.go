package service

import (
	"strings"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/core"
	"github.com/bobbin-run/bobbin/rm/internal/registry"
)

// rights says what one user may do to applications, within one call on the loop.
type rights struct {
	core         *core.Core
	registry     *registry.Registry
	user         *pb.User
	administers  map[string]bool // by queue, since a list asks again and again
	removedAfter int64           // see [registry.Registry.RemovedAfter]
}

func (s *Service) rightsOf(c *core.Core, user *pb.User) rights {
	return rights{c, s.registry, user, map[string]bool{}, s.registry.RemovedAfter(user.Name)}
}

func (r rights) view(app core.Application) bool {
	return registry.Lists(app.Submission().ViewAcl, r.userIn(app)) || r.modify(app)
}

func (r rights) modify(app core.Application) bool {
	user := r.userIn(app)
	return user.Name == app.User() || registry.Lists(app.Submission().ModifyAcl, user) || r.administer(app.Queue())
}

// userIn returns the user as an application knows them. That is by their groups alone if their name
// meant someone else when it was submitted: a user who has since been removed, or one who did not
// exist yet, and whose name they then picked at the provider.
func (r rights) userIn(app core.Application) *pb.User {
	pickedLater := r.user.SelfRegistered && app.User() != r.user.Name && app.Submitted().Before(r.user.Created.AsTime())
	if pickedLater || app.Number() <= r.removedAfter {
		return &pb.User{Groups: r.user.Groups}
	}
	return r.user
}

// administer goes by the nearest ancestor if the queue has been removed.
func (r rights) administer(path string) bool {
	may, known := r.administers[path]
	if known {
		return may
	}
	chain, dot := r.core.Chain(path), strings.LastIndexByte(path, '.')
	if len(chain) > 0 || dot < 0 {
		may = r.registry.Queue(chain).Administers(r.user)
	} else {
		may = r.administer(path[:dot])
	}
	r.administers[path] = may
	return may
}

// viewable finds an application that a user may view. Others do not learn that it exists.
func (s *Service) viewable(c *core.Core, user *pb.User, id string) (core.Application, error) {
	app, err := c.Application(id)
	if err == nil && !s.rightsOf(c, user).view(app) {
		return app, core.NoSuchApplication(id)
	}
	return app, err
}

func (s *Service) modifiable(c *core.Core, user *pb.User, id string) (core.Application, error) {
	app, err := s.viewable(c, user, id)
	if err == nil && !s.rightsOf(c, user).modify(app) {
		return app, rpc.Errorf(connect.CodePermissionDenied, "%s may view %s, but not change it", user.Name, id)
	}
	return app, err
}

// chain finds a queue, as the config file has it, by a name that a person gave.
func chain(c *core.Core, name string) (registry.Queue, error) {
	path, err := c.Resolve(name)
	if err != nil {
		return nil, err
	}
	return c.Chain(path), nil
}

// queue is chain with administrators' changes laid over it.
func (s *Service) queue(c *core.Core, name string) (registry.Queue, error) {
	configured, err := chain(c, name)
	return s.registry.Queue(configured), err
}
