package rm

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"time"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/config"
)

// TLS names the organisation's own certificate, which browsers and clients are shown.
type TLS struct {
	// Certificate is a PEM file with the certificate, followed by any intermediate ones.
	Certificate string `yaml:"certificate"`
	// Key is a PEM file with its private key. It may be the same file.
	Key string `yaml:"key"`
}

func (t *TLS) validate() error {
	if t == nil {
		return nil
	}
	return cmp.Or(required(t.Certificate, "certificate"), required(t.Key, "key"))
}

// organisationCertificate keeps an identity's organisation certificate equal to its files.
type organisationCertificate struct {
	files    TLS
	identity *auth.Identity
	log      *slog.Logger
	// advertised is the URL that standbys redirect browsers to. It is empty without standbys.
	advertised string

	certificate, key []byte // the texts in force
}

// load puts the files in force, unless they are faulty.
func (o *organisationCertificate) load() error {
	certificate, certificateErr := config.Read(o.files.Certificate)
	key, keyErr := config.Read(o.files.Key)
	if err := cmp.Or(certificateErr, keyErr); err != nil {
		return fmt.Errorf("read the organisation's certificate: %w", err)
	}
	if o.certificate != nil && bytes.Equal(certificate, o.certificate) && bytes.Equal(key, o.key) {
		return nil
	}
	pair, err := o.parse(certificate, key)
	if err != nil {
		return fmt.Errorf("the certificate in %s, with the key in %s: %w", o.files.Certificate, o.files.Key, err)
	}
	o.identity.UseOrganisation(&pair)
	o.certificate, o.key = certificate, key
	o.log.Info("using the organisation's certificate", "names", pair.Leaf.DNSNames, "expires", pair.Leaf.NotAfter)
	return nil
}

func (o *organisationCertificate) parse(certificate, key []byte) (tls.Certificate, error) {
	pair, err := tls.X509KeyPair(certificate, key)
	if err == nil {
		err = auth.CheckWholePEM(certificate)
	}
	if err != nil {
		return pair, err
	}
	if len(pair.Leaf.DNSNames)+len(pair.Leaf.IPAddresses) == 0 {
		return pair, errors.New("it names no host: it needs a subject alternative name")
	}
	if err := checkDates(pair.Leaf); err != nil {
		if o.certificate != nil {
			return pair, err
		}
		// At the start there is none to keep, and nodes and jobs must not wait for a renewal.
		o.log.Error("browsers and clients will refuse the organisation's certificate", "error", err)
	}
	if u, err := url.Parse(o.advertised); err == nil && o.advertised != "" {
		if err := pair.Leaf.VerifyHostname(u.Hostname()); err != nil {
			return pair, fmt.Errorf("standbys send browsers to %s, so set advertise to a name that it has: %w", u, err)
		}
	}
	return pair, nil
}

func checkDates(cert *x509.Certificate) error {
	if now := time.Now(); now.Before(cert.NotBefore) || now.After(cert.NotAfter) {
		return fmt.Errorf("it is valid only from %v to %v", cert.NotBefore, cert.NotAfter)
	}
	return nil
}

// showOrganisation serves the organisation's certificate, if the config names one.
func (s *Server) showOrganisation(identity *auth.Identity, c Config, log *slog.Logger) error {
	if c.TLS == nil {
		return nil
	}
	o := &organisationCertificate{files: *c.TLS, identity: identity, log: log}
	if c.Etcd != nil {
		o.advertised = cmp.Or(c.Advertise, "https://"+c.Listen)
	}
	return s.watch(log, o.load)
}
