package auth

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// An Identity is one party's side of TLS: the authorities that it trusts and, for
// a daemon, its certificate. Both can be replaced while it runs.
type Identity struct {
	roots *atomic.Pointer[roots] // nil for a client that trusts the system's roots
	pair  atomic.Pointer[tls.Certificate]
	// organisation is shown to callers who ask for one of its host names.
	organisation atomic.Pointer[tls.Certificate]
}

// Trust returns an identity without a certificate that trusts the authorities in ca, in PEM.
func Trust(ca string) (*Identity, error) {
	id := &Identity{roots: new(atomic.Pointer[roots])}
	if err := id.SetTrust(ca); err != nil {
		return nil, err
	}
	return id, nil
}

// TrustSystem returns the identity of a client that verifies a server as a browser does: by the
// host name in its address, against the system's roots.
func TrustSystem() *Identity { return &Identity{} }

// Use switches to a certificate and key, in PEM, which must be valid for name.
func (id *Identity) Use(pair []byte, name string) error {
	cert, err := tls.X509KeyPair(pair, pair)
	if err != nil {
		return err
	}
	if _, err := cert.Leaf.Verify(x509.VerifyOptions{Roots: id.roots.Load().pool, DNSName: name}); err != nil {
		return err
	}
	id.pair.Store(&cert)
	return nil
}

// UseOrganisation switches to a certificate from outside the cluster, for browsers and clients.
// Its issuer gains no trust by that.
func (id *Identity) UseOrganisation(cert *tls.Certificate) { id.organisation.Store(cert) }

// Expiries says when a daemon's certificates end: "daemon", "authority" and, if it has one,
// "organisation". Of several authorities, the one that ends first counts.
func (id *Identity) Expiries() map[string]time.Time {
	byEnd := func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }
	expiries := map[string]time.Time{
		"authority": slices.MinFunc(id.roots.Load().certs, byEnd).NotAfter,
		"daemon":    id.pair.Load().Leaf.NotAfter,
	}
	if cert := id.organisation.Load(); cert != nil {
		expiries["organisation"] = cert.Leaf.NotAfter
	}
	return expiries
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
		MinVersion: tls.VersionTLS13,
		NextProtos: []string{"h2", "http/1.1"},
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return id.certificateFor(hello.ServerName), nil
		},
		ClientAuth: tls.VerifyClientCertIfGiven,
		ClientCAs:  id.roots.Load().pool,
		// Each connection gets the authorities that are trusted at its start.
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return id.ServerTLS(), nil },
		// A resumed session would outlive the certificate that it began with.
		SessionTicketsDisabled: true,
	}
}

// certificateFor picks the certificate for the server name that a caller asks for.
func (id *Identity) certificateFor(name string) *tls.Certificate {
	if cert := id.organisation.Load(); cert != nil && name != ManagerName {
		// A caller who dials an IP address sends no name.
		byAddress := name == "" && len(cert.Leaf.IPAddresses) > 0
		if byAddress || cert.Leaf.VerifyHostname(name) == nil {
			return cert
		}
	}
	return id.pair.Load()
}

// ClientTLS accepts only the daemon called server: [ManagerName] or a [NodeName]. With
// [TrustSystem], it accepts the host that is dialled instead.
func (id *Identity) ClientTLS(server string) *tls.Config {
	if id.TrustsSystem() {
		return &tls.Config{MinVersion: tls.VersionTLS13}
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		ServerName: server,
		// RootCAs cannot change once a transport has it, so VerifyConnection does the whole check.
		InsecureSkipVerify: true, //nolint:gosec // See above.
		VerifyConnection: func(state tls.ConnectionState) error {
			return id.roots.Load().verifyServer(state.PeerCertificates, server)
		},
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
