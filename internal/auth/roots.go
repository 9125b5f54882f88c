package auth

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
)

const certificateBlock = "CERTIFICATE"

// roots are the authorities that a party trusts, the oldest first. They never change.
type roots struct {
	certs []*x509.Certificate
	pool  *x509.CertPool
}

func newRoots(certs []*x509.Certificate) *roots {
	r := &roots{certs: certs, pool: x509.NewCertPool()}
	for _, cert := range certs {
		r.pool.AddCert(cert)
	}
	return r
}

// parseCertificates returns the certificates in PEM text. There is at least one.
func parseCertificates(text string) (certs []*x509.Certificate, _ error) {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != certificateBlock {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("the cluster's certificate is damaged: %w", err)
		}
		certs = append(certs, cert)
	}
	if certs == nil {
		return nil, errors.New("want the cluster's certificate as PEM text, starting -----BEGIN CERTIFICATE-----")
	}
	return certs, nil
}

// SetTrust replaces the trusted authorities by those in ca, in PEM.
func (id *Identity) SetTrust(ca string) error {
	certs, err := parseCertificates(ca)
	if err == nil {
		id.roots.Store(newRoots(certs))
	}
	return err
}

// Follow trusts the authorities that the ResourceManager has named in ca, the oldest first, but none
// that is older than those trusted now. So a ResourceManager with a stale file cannot bring back a retired one.
func (id *Identity) Follow(ca string) error {
	certs, err := parseCertificates(ca)
	if err == nil {
		oldestKnown := slices.IndexFunc(certs, id.roots.Load().has)
		id.roots.Store(newRoots(certs[max(oldestKnown, 0):]))
	}
	return err
}

func (r *roots) has(cert *x509.Certificate) bool { return slices.ContainsFunc(r.certs, cert.Equal) }

// IDLength is the length of an authority's id.
const IDLength = 16

func idOf(authority *x509.Certificate) string {
	sum := sha256.Sum256(authority.Raw)
	return hex.EncodeToString(sum[:])[:IDLength]
}

// TrustsSystem reports whether the identity is from [TrustSystem]. It then has no authorities.
func (id *Identity) TrustsSystem() bool { return id.roots == nil }

// Trusted returns the ids of the trusted authorities, the oldest first.
func (id *Identity) Trusted() (ids []string) {
	for _, cert := range id.roots.Load().certs {
		ids = append(ids, idOf(cert))
	}
	return ids
}

// PEM returns the certificates of the trusted authorities, the oldest first.
func (id *Identity) PEM() (ca string) {
	for _, cert := range id.roots.Load().certs {
		ca += string(pem.EncodeToMemory(&pem.Block{Type: certificateBlock, Bytes: cert.Raw}))
	}
	return ca
}

// Issuer returns the id of the trusted authority that signed a daemon's certificate, or "".
func (id *Identity) Issuer() string {
	for _, cert := range id.roots.Load().certs {
		if id.pair.Load().Leaf.CheckSignatureFrom(cert) == nil {
			return idOf(cert)
		}
	}
	return ""
}

// Outdated reports whether a caller's certificate is from an authority that has been dropped since it connected.
func (id *Identity) Outdated(state *tls.ConnectionState) bool {
	if state == nil || len(state.VerifiedChains) == 0 {
		return false
	}
	trusted := func(chain []*x509.Certificate) bool { return id.roots.Load().has(chain[len(chain)-1]) }
	return !slices.ContainsFunc(state.VerifiedChains, trusted)
}

// verifyServer checks the certificates that a server has shown: its own, then any endorsements, the
// newest first. An endorsed authority counts as trusted, for this connection only. X.509's own chains
// cannot do that, since an authority's certificate allows no intermediate one below it.
func (r *roots) verifyServer(chain []*x509.Certificate, name string) error {
	const maxEndorsements = 100
	pool := r.pool.Clone()
	for _, endorsement := range slices.Backward(chain[1:min(len(chain), 1+maxEndorsements)]) {
		if _, err := endorsement.Verify(x509.VerifyOptions{Roots: pool}); err == nil && endorsement.IsCA {
			pool.AddCert(endorsement)
		}
	}
	if _, err := chain[0].Verify(x509.VerifyOptions{Roots: pool, DNSName: name}); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}

// CheckWholePEM refuses text with a block that is damaged or cut short, which parsers skip in silence.
func CheckWholePEM(text []byte) error {
	blocks, tail := 0, text
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		blocks, tail = blocks+1, rest
	}
	cutInMarker := bytes.HasPrefix(bytes.TrimSpace(tail), []byte("-"))
	if cutInMarker || blocks != bytes.Count(text, []byte("-----BEGIN")) {
		return errors.New("a PEM block is damaged or cut short")
	}
	return nil
}
