package rm

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/rm/internal/registry"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

// A Credential describes something in a cluster's state that gives access. It holds no secret.
type Credential struct {
	// Kind is "token", "login" (a token from single sign-on), "provider account" (a person who can
	// log in as a user), "join token", "storage credential" or "secret".
	Kind string `json:"kind"`
	// Owner is a user or, for a join token, a node.
	Owner string `json:"owner"`
	// ID is a token's id, or an account's subject.
	ID string `json:"id"`
	// Name is a token's or a secret's name, an account's provider, or a storage credential's endpoint.
	Name string `json:"name"`
	// Expires is zero if it never does.
	Expires time.Time `json:"expires,omitzero"`
}

// Credentials lists those that will work once a stopped cluster starts. After [Restore], they
// include any that were revoked since the backup was taken.
func Credentials(ctx context.Context, c Config) (credentials []Credential, err error) {
	err = c.withRegistry(ctx, func(_ state.Store, r *registry.Registry, now time.Time) error {
		for _, token := range r.Tokens("", now) {
			credential := Credential{Kind: "token", Owner: token.User, ID: token.Id, Name: token.Name}
			if token.FromLogin {
				credential.Kind = "login"
			}
			if token.Expires != nil {
				credential.Expires = token.Expires.AsTime()
			}
			credentials = append(credentials, credential)
		}
		for _, user := range r.Users() {
			if user.Subject != "" && !user.Revoked {
				account := Credential{Kind: "provider account", Owner: user.Name, ID: user.Subject, Name: user.Issuer}
				credentials = append(credentials, account)
			}
		}
		for _, token := range r.JoinTokens(now) {
			credentials = append(credentials, Credential{Kind: "join token", Owner: token.Node, Expires: token.Expires.AsTime()})
		}
		for user, endpoint := range r.Credentials() {
			credential := Credential{Kind: "storage credential", Owner: user, Name: endpoint}
			if name, isSecret := strings.CutPrefix(endpoint, registry.SecretPrefix); isSecret {
				credential.Kind, credential.Name = "secret", name
			}
			credentials = append(credentials, credential)
		}
		return nil
	})
	return credentials, err
}

// A NewToken replaces the token of the same user and name.
type NewToken struct{ User, Name, Secret string }

// RotateTokens ends every token of a stopped cluster, the one in its config file too. Users' tokens,
// other than logins, get replacements that expire when they would have. Those go to deliver first,
// and nothing is rotated if it fails.
func RotateTokens(ctx context.Context, c Config, deliver func([]NewToken) error) error {
	return c.withRegistry(ctx, func(store state.Store, r *registry.Registry, now time.Time) error {
		err := r.RotateAll(now, func(replacements []registry.Replacement) error {
			tokens := make([]NewToken, len(replacements))
			for i, replacement := range replacements {
				tokens[i] = NewToken{replacement.Token.User, replacement.Token.Name, replacement.Secret}
			}
			return deliver(tokens)
		})
		if err != nil {
			return err
		}
		return c.auditStopped(store, "RotateTokens", "of all users and joining nodes")
	})
}

// withRegistry gives use the registry of a stopped cluster, as the next start will find it.
func (c *Config) withRegistry(ctx context.Context, use func(state.Store, *registry.Registry, time.Time) error) error {
	if err := c.Validate(); err != nil {
		return err
	}
	full := c.withDefaults()
	return full.withStore(ctx, func(store state.Store) error {
		if err := store.Get(state.ClusterKey, &state.Cluster{}); errors.Is(err, state.ErrNotFound) {
			return errors.New("the ResourceManager has no state; restore a backup first")
		} else if err != nil {
			return err
		}
		r, err := registry.Open(store)
		if err != nil {
			return err
		}
		now := time.Now()
		if err := r.Seed(full.Admin.Name, full.Admin.TokenHash, now); err != nil {
			return err
		}
		return use(store, r, now)
	})
}
