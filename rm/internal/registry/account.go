package registry

import (
	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/rm/internal/refusal"
)

// checkDerivedAccount refuses a new user whose name gives the same Unix identity as another
// user's. By chance that happens to about one name in 150,000, on a cluster with 1,000 users.
func (r *Registry) checkDerivedAccount(name string) error {
	if r.users.get(name) != nil {
		return nil
	}
	account := ids.DerivedAccount(name)
	for other := range r.users.all() {
		if ids.DerivedAccount(other) == account {
			return refusal.Exists.Errorf("the name %s would get the same Unix identity as the user %s; choose another name",
				name, other)
		}
	}
	return nil
}
