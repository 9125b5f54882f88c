// Package auth holds the cluster's credentials: certificates for daemons, signed
// tokens for containers, and random secrets for users and joining nodes. It says
// who is calling. What a caller may do is for each service to say.
package auth

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"time"
)

// Daemons are known by the role in their certificate and not by their address,
// so they can move, and a node can never pass for the ResourceManager.
const (
	// ManagerName is the server name in every ResourceManager's certificate.
	ManagerName = "resourcemanager.bobbin"
	nodeSuffix  = ".node.bobbin"
)

// NodeName is the server name in a node's certificate.
func NodeName(node string) string { return node + nodeSuffix }

// DefaultCertificateLifetime is how long a daemon's certificate lasts. It is
// renewed once a third of that has passed.
const DefaultCertificateLifetime = 90 * 24 * time.Hour

const (
	authorityLifetime = 20 * 365 * 24 * time.Hour
	clockSkew         = time.Hour // certificates are backdated by this much
)

// An Authority is a cluster's certificate authority.
type Authority struct {
	cert *x509.Certificate
	key  crypto.PrivateKey
}

// NewAuthority makes the authority of a new cluster.
func NewAuthority() (*Authority, error) {
	key, err := NewKey()
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "Bobbin cluster " + rand.Text()[:8]},
		NotBefore:             time.Now().Add(-clockSkew),
		NotAfter:              time.Now().Add(authorityLifetime),
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		MaxPathLenZero:        true,
		BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	cert, err := x509.ParseCertificate(der)
	return &Authority{cert, key}, err
}

// ParseAuthority reads what [Authority.Secret] wrote.
func ParseAuthority(secret []byte) (*Authority, error) {
	pair, err := tls.X509KeyPair(secret, secret)
	if err != nil {
		return nil, fmt.Errorf("want a certificate and its private key, in PEM: %w", err)
	}
	if !pair.Leaf.IsCA {
		return nil, errors.New("the certificate is not that of an authority")
	}
	return &Authority{pair.Leaf, pair.PrivateKey}, nil
}

// Secret returns the authority's certificate and private key, in PEM.
func (a *Authority) Secret() ([]byte, error) { return EncodePair(a.cert.Raw, a.key) }

// PEM returns the certificate that clients and nodes trust.
func (a *Authority) PEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.cert.Raw}))
}

// IssueManager makes a ResourceManager's certificate and key, in PEM. The hosts
// are there for tools such as curl and browsers, which check the address.
func (a *Authority) IssueManager(hosts []string, lifetime time.Duration) ([]byte, error) {
	return a.issue(append([]string{ManagerName}, hosts...), lifetime)
}

// IssueNode makes a node's certificate and key, in PEM.
func (a *Authority) IssueNode(node string, lifetime time.Duration) ([]byte, error) {
	return a.issue([]string{NodeName(node)}, lifetime)
}

// SignNode answers a node's certificate request. Only its key is taken from it.
func (a *Authority) SignNode(node string, request []byte, lifetime time.Duration) ([]byte, error) {
	csr, err := x509.ParseCertificateRequest(request)
	if err == nil {
		err = csr.CheckSignature()
	}
	if err != nil {
		return nil, fmt.Errorf("bad certificate request: %w", err)
	}
	return a.sign([]string{NodeName(node)}, csr.PublicKey, lifetime)
}

func (a *Authority) issue(names []string, lifetime time.Duration) ([]byte, error) {
	key, err := NewKey()
	if err != nil {
		return nil, err
	}
	der, err := a.sign(names, key.Public(), lifetime)
	if err != nil {
		return nil, err
	}
	return EncodePair(der, key)
}

func (a *Authority) sign(names []string, key crypto.PublicKey, lifetime time.Duration) ([]byte, error) {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: names[0]},
		NotBefore:   time.Now().Add(-clockSkew),
		NotAfter:    time.Now().Add(lifetime),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	return x509.CreateCertificate(rand.Reader, template, a.cert, key, a.key)
}

// NewKey makes a key for a certificate. It is P-256 because browsers do not take Ed25519.
func NewKey() (*ecdsa.PrivateKey, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

// EncodePair writes a certificate and its key as one PEM text, so that one
// rename replaces both.
func EncodePair(certificate []byte, key crypto.PrivateKey) ([]byte, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return append(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})...), nil
}
