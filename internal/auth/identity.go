package auth

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"
)

// An Identity is one party's side of TLS: the authority that it trusts and, for
// a daemon, a certificate that can be replaced while it runs.
type Identity struct {
	roots *x509.CertPool
	pair  atomic.Pointer[tls.Certificate]
}

// Trust returns an identity without a certificate that trusts the authority ca, in PEM.
func Trust(ca string) (*Identity, error) {
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(ca)) {
		return nil, errors.New("want the cluster's certificate as PEM text, starting -----BEGIN CERTIFICATE-----")
	}
	return &Identity{roots: roots}, nil
}

// Use switches to a certificate and key, in PEM, which must be valid for name.
func (id *Identity) Use(pair []byte, name string) error {
	cert, err := tls.X509KeyPair(pair, pair)
	if err != nil {
		return err
	}
	if _, err := cert.Leaf.Verify(x509.VerifyOptions{Roots: id.roots, DNSName: name}); err != nil {
		return err
	}
	id.pair.Store(&cert)
	return nil
}

// KeepFresh calls renew whenever a third of the certificate's life has passed,
// until ctx ends. renew must call [Identity.Use].
func (id *Identity) KeepFresh(ctx context.Context, log *slog.Logger, renew func(context.Context) error) {
	for {
		leaf := id.pair.Load().Leaf
		issued := leaf.NotBefore.Add(clockSkew)
		lifetime := leaf.NotAfter.Sub(issued)
		retryPause := min(lifetime/10, time.Minute) // if renewal is overdue
		pause := max(time.Until(issued.Add(lifetime/3)), retryPause)
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		if err := renew(ctx); err != nil && ctx.Err() == nil {
			log.Warn("could not renew the certificate; will try again", "expires", leaf.NotAfter, "error", err)
		}
	}
}

// ServerTLS accepts callers with a certificate of this cluster, or with none.
func (id *Identity) ServerTLS() *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS13,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return id.pair.Load(), nil },
		ClientAuth:     tls.VerifyClientCertIfGiven,
		ClientCAs:      id.roots,
		// A resumed session would outlive the certificate that it began with.
		SessionTicketsDisabled: true,
	}
}

// ClientTLS accepts only the daemon called server: [ManagerName] or a [NodeName].
func (id *Identity) ClientTLS(server string) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		RootCAs:    id.roots,
		ServerName: server,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			if pair := id.pair.Load(); pair != nil {
				return pair, nil
			}
			return &tls.Certificate{}, nil
		},
	}
}

// Anonymous returns an identity that trusts the same authority and shows no
// certificate. Calls that are relayed for a container use it.
func (id *Identity) Anonymous() *Identity { return &Identity{roots: id.roots} }

// A Peer is a daemon at the other end of a connection: a ResourceManager or a node.
type Peer struct {
	Manager bool
	Node    string
}

// PeerOf says which daemon showed its certificate on a connection, if any did.
func PeerOf(state *tls.ConnectionState) (Peer, bool) {
	if state == nil || len(state.VerifiedChains) == 0 {
		return Peer{}, false
	}
	leaf := state.VerifiedChains[0][0]
	peer := Peer{Manager: leaf.Subject.CommonName == ManagerName}
	if node, ok := strings.CutSuffix(leaf.Subject.CommonName, nodeSuffix); ok {
		peer.Node = node
	}
	return peer, peer.Manager || peer.Node != ""
}

func (p Peer) String() string {
	if p.Manager {
		return "the ResourceManager"
	}
	return fmt.Sprint("node ", p.Node)
}
