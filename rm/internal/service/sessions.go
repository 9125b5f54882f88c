package service

import (
	"maps"
	"slices"

	"github.com/bobbin-run/bobbin/rm/internal/registry"
	"github.com/bobbin-run/bobbin/rm/internal/session"
)

// Sessions are those of the web UI.
func (s *Service) Sessions() *session.Store { return s.sessions }

// Peers returns the URLs of the other ResourceManagers that have been heard of.
func (s *Service) Peers() []string {
	if s.config.Advertised == "" { // Any that are known came with a backup.
		return nil
	}
	peers := s.registry.AuthorityUses(registry.ManagerKind)
	delete(peers, s.config.Advertised)
	return slices.Sorted(maps.Keys(peers))
}

// A page holds a ticket, with which it takes its session along to the ResourceManager that takes over. Scripts
// can read a ticket, so it is no credential before that: the ResourceManager that gave it out refuses it.

// Ticket returns the ticket for a session's secret.
func (s *Service) Ticket(secret string) []byte {
	return s.config.Sealer().Seal([]byte(secret), ticketOwner(s.config.Advertised))
}

// Redeem returns the secret in the ticket of a peer, or "".
func (s *Service) Redeem(ticket []byte) string {
	for _, peer := range s.Peers() {
		if secret, err := s.config.Sealer().Open(ticket, ticketOwner(peer)); err == nil {
			return string(secret)
		}
	}
	return ""
}

func ticketOwner(manager string) []byte { return []byte("session at " + manager) }
