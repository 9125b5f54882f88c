package registry

import (
	"maps"
	"slices"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/rm/internal/refusal"
)

// checkDerivedAccount refuses a new user whose name gives the same Unix identity as another
// user's. By chance that happens to about one name in 150,000, on a cluster with 1,000 users.
func (r *Registry) checkDerivedAccount(name string) error {
	if r.users.get(name) != nil {
		return nil
	}
	others := slices.Collect(maps.Keys(r.users.all()))
	for i, other := range others {
		others[i] = r.UniqueName(other)
	}
	for other, removed := range r.removed.all() { // their files may still be there
		for predecessors := range removed.Count {
			others = append(others, uniqueName(other, predecessors))
		}
	}
	account := ids.DerivedAccount(r.UniqueName(name))
	for _, other := range others {
		if ids.DerivedAccount(other) == account {
			return refusal.Exists.Errorf("the name %s would get the same Unix identity as the user %s; choose another name",
				name, other)
		}
	}
	return nil
}
