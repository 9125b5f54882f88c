package ui

import (
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/bobbin-run/bobbin/internal/auth"
)

const (
	sessionLifetime = 12 * time.Hour
	maxSessions     = 32 // of one user; one more ends their oldest
)

// sessions maps the random secrets that browsers hold to users' tokens, so that no browser holds a
// token. They are kept in memory only, since the stored state must hold no user's credential.
type sessions struct {
	mu     sync.Mutex
	byHash map[string]session  // by the hash of their secret
	byUser map[string][]string // those hashes, oldest first
}

type session struct {
	user, token string
	expires     time.Time
}

// begin returns the secret of a new session.
func (s *sessions) begin(user, token string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byHash == nil {
		s.byHash, s.byUser = map[string]session{}, map[string][]string{}
	}
	now := time.Now()
	for hash, old := range s.byHash {
		if now.After(old.expires) {
			s.remove(hash)
		}
	}
	if len(s.byUser[user]) == maxSessions {
		s.remove(s.byUser[user][0])
	}
	secret := rand.Text()
	hash := auth.Hash(secret)
	s.byHash[hash] = session{user, token, now.Add(sessionLifetime)}
	s.byUser[user] = append(s.byUser[user], hash)
	return secret
}

// token returns the token that a session stands for, or "".
func (s *sessions) token(secret string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if found := s.byHash[auth.Hash(secret)]; time.Now().Before(found.expires) {
		return found.token
	}
	return ""
}

func (s *sessions) end(secret string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remove(auth.Hash(secret))
}

func (s *sessions) remove(hash string) {
	if old, ok := s.byHash[hash]; ok {
		delete(s.byHash, hash)
		s.byUser[old.user] = slices.DeleteFunc(s.byUser[old.user], func(h string) bool { return h == hash })
	}
}
