package rm

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/config"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/etcd"
	"github.com/bobbin-run/bobbin/rm/internal/service"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

// Etcd is the etcd cluster that several ResourceManagers share.
type Etcd struct {
	// Endpoints are URLs. Plain http is accepted only on loopback, since the state holds signing keys.
	Endpoints []string `yaml:"endpoints"`
	// Prefix is put before every key. It defaults to "bobbin".
	Prefix string `yaml:"prefix,omitempty"`
	// Lease is how long a silent ResourceManager stays the active one.
	Lease time.Duration `yaml:"lease,omitempty"`
	// CA, Certificate and Key are PEM files: etcd's authority, and what to show etcd.
	CA          string `yaml:"ca,omitempty"`
	Certificate string `yaml:"certificate,omitempty"`
	Key         string `yaml:"key,omitempty"`
}

const defaultLease = 5 * time.Second

// Validate returns the first fault in e.
func (e *Etcd) Validate() error {
	if len(e.Endpoints) == 0 {
		return config.At(errors.New("list at least one, like https://etcd.example.org:2379"), "endpoints")
	}
	for i, endpoint := range e.Endpoints {
		if !isSafeEndpoint(endpoint) {
			return config.At(errors.New("want https://host:port; plain http is accepted only on loopback"), "endpoints", i)
		}
	}
	if (e.Certificate == "") != (e.Key == "") {
		return errors.New("set both certificate and key, or neither")
	}
	return atLeast(cmp.Or(e.Lease, defaultLease), 2*time.Second, "lease")
}

func isSafeEndpoint(endpoint string) bool {
	u, err := url.Parse(endpoint)
	if err != nil || u.Host == "" {
		return false
	}
	ip, _ := netip.ParseAddr(u.Hostname())
	onLoopback := u.Hostname() == "localhost" || ip.IsLoopback()
	return u.Scheme == "https" || (u.Scheme == "http" && onLoopback)
}

func (e *Etcd) dial(address string, log *slog.Logger) (*etcd.Election, error) {
	secure := &tls.Config{MinVersion: tls.VersionTLS12}
	if e.CA != "" {
		pem, err := os.ReadFile(e.CA)
		secure.RootCAs = x509.NewCertPool()
		if !secure.RootCAs.AppendCertsFromPEM(pem) {
			return nil, cmp.Or(err, fmt.Errorf("%s holds no certificate", e.CA))
		}
	}
	if e.Certificate != "" {
		// Read at each connection, so that the files can be renewed.
		secure.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			pair, err := tls.LoadX509KeyPair(e.Certificate, e.Key)
			return &pair, err
		}
		if _, err := secure.GetClientCertificate(nil); err != nil {
			return nil, fmt.Errorf("the certificate for etcd: %w", err)
		}
	}
	return etcd.Dial(etcd.Config{
		Endpoints: e.Endpoints, TLS: secure, Prefix: cmp.Or(e.Prefix, "bobbin"),
		Lease: cmp.Or(e.Lease, defaultLease), Address: address, Log: log,
	})
}

// standForElection makes the server a standby that leads whenever it is elected.
func (s *Server) standForElection(parts service.Config, c Config) (err error) {
	parts.Advertised = cmp.Or(c.Advertise, s.address)
	if s.election, err = c.Etcd.dial(parts.Advertised, parts.Log); err != nil {
		return err
	}
	s.closers = append(s.closers, s.election.Close)
	s.standby = service.Standby(c.MetricsTokenHash, parts.Identity, s.standbyHealth, http.HandlerFunc(s.serveAsStandby))
	s.workers.Go(func() {
		if err := s.checkFile(s.background); err != nil {
			parts.Log.Warn("with etcd, only a reload puts a config file in force; see `bobbin admin config`", "cause", err)
		}
	})
	s.workers.Go(func() { s.reportAsStandby(parts) })
	s.workers.Go(func() {
		for s.background.Err() == nil {
			term, err := s.election.Win(s.background)
			if err == nil {
				err = errors.Join(s.lead(term, parts), term.Close())
			}
			if err != nil && !errors.Is(err, state.ErrDeposed) && !errors.Is(err, state.ErrFull) {
				s.stop(err)
			}
		}
	})
	return nil
}

// lead serves as the active ResourceManager for one term.
func (s *Server) lead(term *etcd.Term, parts service.Config) error {
	parts.Store, parts.Leading = term, term.Valid
	active, err := service.Start(parts)
	if err != nil {
		return err
	}
	parts.Log.Info("this ResourceManager is now the active one")
	s.active.Store(active)
	select {
	case <-s.background.Done():
	case <-term.Done():
		parts.Log.Warn("this ResourceManager is now a standby", "cause", term.Err())
	}
	s.active.Store(nil)
	return errors.Join(active.Close(), parts.Authority.SignWith(""))
}

// checkFile says how a standby's config file differs from what is in force, as far as it can tell.
func (s *Server) checkFile(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second) // a scrape must not wait long for etcd
	defer cancel()
	var inForce pb.ConfigInForce
	if s.election.Peek(ctx, state.ConfigKey, &inForce) != nil {
		// Nothing is in force yet, or etcd is away, which the election reports.
		return s.file.Read(func(service.Settings) error { return nil })
	}
	return service.CheckFile(s.file, &inForce)
}

func (s *Server) standbyHealth(ctx context.Context) service.Health {
	return service.Health{StateWritable: s.election.Trouble() == nil, ConfigDiffers: s.checkFile(ctx) != nil}
}

// serveAsStandby sends callers to the active ResourceManager. Bobbin's own clients know all the
// addresses, and try the next after an error; browsers and other tools get a redirect.
func (s *Server) serveAsStandby(w http.ResponseWriter, r *http.Request) {
	w.Header().Set(rpc.StandbyHeader, "true")
	ownClient := r.TLS.ServerName == auth.ManagerName || strings.HasPrefix(r.URL.Path, "/bobbin.")
	if leader := s.election.Leader(); leader != "" && !ownClient {
		http.Redirect(w, r, strings.TrimSuffix(leader, "/")+r.URL.RequestURI(), http.StatusTemporaryRedirect)
		return
	}
	rpc.WriteError(w, r, s.errStandby())
}

func (s *Server) errStandby() error {
	why := ""
	if trouble := s.election.Trouble(); trouble != nil {
		why = ": " + trouble.Error()
	}
	return rpc.Errorf(connect.CodeUnavailable, "the ResourceManager at %s is a standby%s", s.address, why)
}
