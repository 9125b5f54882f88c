package registry

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/refusal"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

// SecretPrefix and a secret's name stand in for the endpoint in a [Registry.Credential]. Secrets
// share that table, so whatever is done to a user's credentials is done to their secrets too.
const SecretPrefix = "secret/"

const maxSecrets = 200 // for each user

func secretKey(user, name string) string { return user + "/" + SecretPrefix + name }

// SetSecret keeps a user's sealed secret.
func (r *Registry) SetSecret(user, name string, sealed []byte, now time.Time) error {
	defer r.writeForTenant()()
	key := secretKey(user, name)
	if err := r.checkActive(user); err != nil {
		return err
	}
	if r.credentials.get(key) == nil && len(r.Secrets(user)) >= maxSecrets {
		return refusal.Invalid.Errorf("a user may have %d secrets; remove one with: bobbin secret rm NAME", maxSecrets)
	}
	return r.credentials.put(key, &state.Credential{Sealed: sealed, Updated: timestamppb.New(now)})
}

// RemoveSecret fails if the user has no such secret.
func (r *Registry) RemoveSecret(user, name string) error {
	defer r.writeForTenant()()
	if r.credentials.get(secretKey(user, name)) == nil {
		return refusal.NotFound.Errorf("you have no secret %s; `bobbin secret list` shows yours", name)
	}
	return r.credentials.remove(secretKey(user, name))
}

// Secrets lists a user's secrets by name.
func (r *Registry) Secrets(user string) (secrets []*pb.SecretStatus) {
	prefix := secretKey(user, "")
	for key, record := range r.credentials.all() {
		if name, ok := strings.CutPrefix(key, prefix); ok {
			secrets = append(secrets, &pb.SecretStatus{Name: name, Updated: record.Updated})
		}
	}
	slices.SortFunc(secrets, func(a, b *pb.SecretStatus) int { return cmp.Compare(a.Name, b.Name) })
	return secrets
}
