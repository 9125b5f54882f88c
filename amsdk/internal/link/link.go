// Package link connects a user to a cluster, as a client file describes it. Package
// client builds on it, and so does an unmanaged master, which need not link all of that.
package link

import (
	"errors"
	"strings"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/config"
	"github.com/bobbin-run/bobbin/internal/rpc"
)

// A Link is one user's connections to one cluster.
type Link struct {
	// Manager carries requests to the active ResourceManager, with the user's credential.
	Manager *rpc.Manager

	tokenless *rpc.Manager // for calls that bring their own credential
	identity  *auth.Identity
}

// New returns a link. It does not connect until the first call.
func New(c Config) (*Link, error) {
	l, err := open(c)
	if err != nil {
		return nil, err
	}
	if c.Token == "" || strings.ContainsFunc(c.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, config.At(errors.New("want the credential that `bobbin admin user add` printed, as one word"), "token")
	}
	return l, nil
}

// Anonymous returns a link that shows no token.
func Anonymous(c Config) (*Link, error) {
	c.Token = ""
	return open(c)
}

func open(c Config) (l *Link, err error) {
	l = &Link{}
	if c.CA == "" {
		l.identity = auth.TrustSystem()
	} else if l.identity, err = auth.Trust(c.CA); err != nil {
		return nil, config.At(err, "ca")
	}
	if l.Manager, err = rpc.NewManager(c.Addresses, l.identity, c.Token); err != nil {
		return nil, config.At(err, "addresses")
	}
	l.tokenless, err = rpc.NewManager(c.Addresses, l.identity, "")
	return l, err
}

// Close releases the connections.
func (l *Link) Close() {
	l.Manager.Close()
	l.tokenless.Close()
}
