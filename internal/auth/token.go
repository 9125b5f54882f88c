package auth

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/resource"
)

// A Token is the ResourceManager's signed permission for one container to run. A master shows it
// to a node to start the container. The node then keeps and renews it, and attaches it to the
// container's own calls. So a master's token is also the credential of its attempt.
type Token struct {
	Container ids.Container
	Master    bool
	User      string
	Node      string
	Resource  resource.Resource
	Expires   time.Time
	// Lease is as in the container's grant.
	Lease string
}

// claims is a Token as a JWT: the subject is the container, the audience the node.
type claims struct {
	jwt.RegisteredClaims
	Master     bool             `json:"master,omitempty"`
	User       string           `json:"user"`
	Memory     int64            `json:"memory"`
	Millicores int64            `json:"millicores"`
	Disk       int64            `json:"disk,omitempty"`
	Named      map[string]int64 `json:"named,omitempty"`
	Lease      string           `json:"lease,omitempty"`
}

// A SigningKey signs tokens. It is the seed of an Ed25519 key.
type SigningKey []byte

// NewSigningKey makes a random key.
func NewSigningKey() SigningKey {
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	return seed
}

// A Signer is a SigningKey made ready for use.
type Signer struct {
	ID     string
	Public ed25519.PublicKey
	key    ed25519.PrivateKey
}

// Signer expands the key.
func (k SigningKey) Signer() *Signer {
	key := ed25519.NewKeyFromSeed(k)
	public := key.Public().(ed25519.PublicKey)
	sum := sha256.Sum256(public)
	return &Signer{ID: hex.EncodeToString(sum[:8]), Public: public, key: key}
}

// Sign returns t as text. Its expiry is rounded down to a second.
func (s *Signer) Sign(t Token) (string, error) {
	token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, claims{
		RegisteredClaims: jwt.RegisteredClaims{
			Subject: t.Container.String(), Audience: []string{t.Node}, ExpiresAt: jwt.NewNumericDate(t.Expires),
		},
		Master: t.Master, User: t.User, Lease: t.Lease,
		Memory: int64(t.Resource.Memory), Millicores: int64(t.Resource.CPU),
		Disk: int64(t.Resource.Disk), Named: t.Resource.Named,
	})
	token.Header["kid"] = s.ID
	return token.SignedString(s.key)
}

// Why a token is refused.
var (
	ErrNoToken      = errors.New("the token is missing")
	ErrForgedToken  = errors.New("the token is altered, or was not signed by this cluster")
	ErrExpiredToken = errors.New("the token has expired")
)

const (
	maxTokenSize   = 8 << 10
	maxKnownTokens = 16 << 10
	// knownFor keeps the tokens of containers that have ended from piling up.
	knownFor = 15 * time.Second
)

// A Verifier checks tokens against the public keys that it was last given. The
// zero value has none. It is safe for concurrent use.
type Verifier struct {
	mu    sync.Mutex
	keys  map[string][]byte
	known map[string]verified // a cache, since a container shows the same token on every call
	since time.Time           // when known was last emptied
}

type verified struct {
	Token
	keyID string
}

// SetKeys replaces the public keys, which are given by id.
func (v *Verifier) SetKeys(keys map[string][]byte) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.keys = keys
}

// Verify returns what a token says. Its errors never quote the token.
func (v *Verifier) Verify(text string, now time.Time) (Token, error) {
	if text == "" {
		return Token{}, ErrNoToken
	}
	v.mu.Lock()
	keys := v.keys
	t, ok := v.known[text]
	v.mu.Unlock()
	if !ok {
		t, ok = parse(text, keys)
		if ok {
			v.remember(text, t, now)
		}
	}
	switch {
	case !ok || keys[t.keyID] == nil:
		return Token{}, ErrForgedToken
	case !now.Before(t.Expires):
		return Token{}, fmt.Errorf("%w, %v ago", ErrExpiredToken, now.Sub(t.Expires).Round(time.Second))
	}
	return t.Token, nil
}

func (v *Verifier) remember(text string, t verified, now time.Time) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.known == nil || len(v.known) >= maxKnownTokens || now.Sub(v.since) > knownFor {
		v.known, v.since = map[string]verified{}, now
	}
	v.known[text] = t
}

func parse(text string, keys map[string][]byte) (t verified, ok bool) {
	if len(text) > maxTokenSize {
		return t, false
	}
	var c claims
	_, err := jwt.ParseWithClaims(text, &c, func(token *jwt.Token) (any, error) {
		t.keyID, _ = token.Header["kid"].(string)
		return ed25519.PublicKey(keys[t.keyID]), nil
	}, jwt.WithValidMethods([]string{jwt.SigningMethodEdDSA.Alg()}), jwt.WithStrictDecoding(), jwt.WithoutClaimsValidation())
	if err != nil || len(c.Audience) != 1 || c.ExpiresAt == nil {
		return t, false
	}
	container, err := ids.ParseContainer(c.Subject)
	t.Token = Token{
		Container: container, Master: c.Master, User: c.User, Node: c.Audience[0], Expires: c.ExpiresAt.Time, Lease: c.Lease,
		Resource: resource.Resource{
			Memory: resource.Bytes(c.Memory), CPU: resource.CPU(c.Millicores),
			Disk: resource.Bytes(c.Disk), Named: c.Named,
		},
	}
	return t, err == nil
}
