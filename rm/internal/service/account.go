package service

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/internal/ids"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// accountOf returns the Unix account that a user's jobs open files as, also for a user who
// no longer exists. It is empty, which means the node's own, only for a local cluster's administrator.
func (s *Service) accountOf(name string) string {
	user := s.registry.User(name)
	if s.config.Local && name == s.settings.Load().AdminName && user.GetAdmin() {
		return user.GetAccount()
	}
	return cmp.Or(user.GetAccount(), ids.DerivedAccount(s.registry.UniqueName(name)))
}

// withAccount returns a copy of user that shows the account in force.
func (s *Service) withAccount(user *pb.User) *pb.User {
	user = proto.CloneOf(user)
	user.Account = s.accountOf(user.GetName())
	return user
}
