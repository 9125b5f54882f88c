package auth

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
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

// verifyServer checks the certificates that a server has shown, its own first.
func (r *roots) verifyServer(chain []*x509.Certificate, name string) error {
	if _, err := chain[0].Verify(x509.VerifyOptions{Roots: r.pool, DNSName: name}); err != nil {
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
