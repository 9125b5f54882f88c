package auth

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// Secrets start with their kind, which also lets scanners find leaked ones.
const (
	UserSecret    = "bobbin_user_"
	LoginSecret   = "bobbin_login_" // a user's token from single sign-on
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

// A Header is the header of an HTTP request. It is an interface so that this package, which the
// ResourceManager's registry imports, does not depend on a transport.
type Header interface {
	Get(key string) string
	Set(key, value string)
}

// Bearer returns the bearer token in a request's header, or "".
func Bearer(h Header) string {
	scheme, token, _ := strings.Cut(h.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

// SetBearer puts a bearer token in a request's header.
func SetBearer(h Header, token string) { h.Set("Authorization", "Bearer "+token) }
