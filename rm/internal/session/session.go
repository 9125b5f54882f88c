// Package session maps the random secrets that browsers hold to users' tokens, so that no browser holds a token.
//
// Sessions are in the stored state, and so outlast a ResourceManager. The state still holds no
// credential: each token is encrypted with its session's secret, of which only a hash is kept.
package session

import (
	"crypto/rand"
	"crypto/sha256"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/rm/internal/authority"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

const (
	lifetime = 12 * time.Hour
	maxOfOne = 32 // sessions of one user; one more ends their oldest
)

// A Store is safe for concurrent use.
type Store struct {
	state  state.Store
	mu     sync.Mutex
	byHash map[string]*state.Session
}

// Open reads the sessions that earlier ResourceManagers have begun.
func Open(store state.Store) (*Store, error) {
	stored, err := state.Load[state.Session](store, state.SessionPrefix)
	return &Store{state: store, byHash: stored}, err
}

func sealerOf(secret string) authority.Sealer {
	key := sha256.Sum256([]byte("key of session " + secret))
	sealer, _ := authority.NewSealer(key[:]) // The key has a size that AES takes.
	return sealer
}

// Begin returns the secret of a new session.
func (s *Store) Begin(user, token string) (secret string, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, own := time.Now(), 0
	newestFirst := func(a, b string) int { return s.byHash[b].Expires.AsTime().Compare(s.byHash[a].Expires.AsTime()) }
	for _, hash := range slices.SortedFunc(maps.Keys(s.byHash), newestFirst) {
		old := s.byHash[hash]
		if old.User == user {
			own++
		}
		if now.After(old.Expires.AsTime()) || old.User == user && own >= maxOfOne {
			if err := s.remove(hash); err != nil {
				return "", err
			}
		}
	}
	secret = rand.Text()
	session := &state.Session{
		User:        user,
		Expires:     timestamppb.New(now.Add(lifetime)),
		SealedToken: sealerOf(secret).Seal([]byte(token), nil),
	}
	if err := s.state.Commit(state.Write{Key: state.SessionPrefix + auth.Hash(secret), Value: session}); err != nil {
		return "", state.WriteError(err)
	}
	s.byHash[auth.Hash(secret)] = session
	return secret, nil
}

// Token returns the token that a session stands for, or "".
func (s *Store) Token(secret string) string {
	s.mu.Lock()
	found := s.byHash[auth.Hash(secret)]
	s.mu.Unlock()
	if found == nil || time.Now().After(found.Expires.AsTime()) {
		return ""
	}
	token, _ := sealerOf(secret).Open(found.SealedToken, nil) // A damaged session is one that has ended.
	return string(token)
}

// End ends a session, if there is one with that secret.
func (s *Store) End(secret string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if hash := auth.Hash(secret); s.byHash[hash] != nil {
		return s.remove(hash)
	}
	return nil
}

func (s *Store) remove(hash string) error {
	delete(s.byHash, hash)
	if err := s.state.Commit(state.Write{Key: state.SessionPrefix + hash}); err != nil {
		return state.WriteError(err)
	}
	return nil
}
