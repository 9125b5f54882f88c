package auth

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strings"
)

// Secrets start with their kind, which also lets scanners find leaked ones.
const (
	UserSecret    = "bobbin_user_"
	JoinSecret    = "bobbin_join_"
	MetricsSecret = "bobbin_metrics_"
)

// NewSecret makes a credential of the given kind, with 130 random bits.
func NewSecret(kind string) string { return kind + rand.Text() }

// Hash returns what the cluster stores in place of a secret. A secret is random,
// so a slow hash would add nothing.
func Hash(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// Bearer returns the bearer token in a request's header, or "".
func Bearer(h http.Header) string {
	scheme, token, _ := strings.Cut(h.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

// SetBearer puts a bearer token in a request's header.
func SetBearer(h http.Header, token string) { h.Set("Authorization", "Bearer "+token) }
