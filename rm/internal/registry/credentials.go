package registry

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/rm/internal/state"
)

// SetCredential keeps a user's sealed credential for an endpoint, or removes it if sealed is nil.
func (r *Registry) SetCredential(user, endpoint string, sealed []byte) error {
	defer r.writeForTenant()()
	if sealed == nil {
		return r.credentials.remove(user + "/" + endpoint)
	}
	if err := r.checkActive(user); err != nil {
		return err
	}
	return r.credentials.put(user+"/"+endpoint, &state.Credential{Sealed: sealed})
}

// Credential returns what [Registry.SetCredential] was given, or nil.
func (r *Registry) Credential(user, endpoint string) []byte {
	return r.credentials.get(user + "/" + endpoint).GetSealed()
}

// Credentials yields the user and the endpoint of each credential, in order.
func (r *Registry) Credentials() iter.Seq2[string, string] {
	return func(yield func(user, endpoint string) bool) {
		for _, key := range slices.Sorted(maps.Keys(r.credentials.all())) {
			user, endpoint, _ := strings.Cut(key, "/")
			if !yield(user, endpoint) {
				return
			}
		}
	}
}
