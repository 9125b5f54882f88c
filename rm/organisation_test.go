package rm

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// shown returns the certificate that the ResourceManager shows to a caller who asks for a name and trusts ca.
func (c *cluster) shown(name, ca string) (*x509.Certificate, error) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(ca))
	raw := must(c.network.dial(c.t.Context(), "tcp", must(rpc.ParseAddress(c.server.Address()))))
	defer raw.Close()
	conn := tls.Client(raw, &tls.Config{ServerName: name, RootCAs: roots})
	if err := conn.HandshakeContext(c.t.Context()); err != nil {
		return nil, err
	}
	return conn.ConnectionState().PeerCertificates[0], nil
}

func (c *cluster) write(name string, data []byte) {
	check(c.t, os.WriteFile(filepath.Join(c.dir, name), data, 0o600))
}

func TestTheOrganisationsCertificateFollowsItsFiles(t *testing.T) {
	withFakeClock(t, "", func(t *testing.T, c *cluster) {
		const host = "bobbin.example.org"
		organisation := must(auth.NewAuthority())
		issue := func(lifetime time.Duration) []byte { return must(organisation.IssueManager([]string{host}, lifetime)) }
		install := func(certificate, key []byte) {
			c.write("tls.crt", certificate)
			c.write("tls.key", key)
		}
		first, second, expired := issue(time.Hour), issue(2*time.Hour), issue(-time.Minute)
		install(first, first)
		c.configure("hosts: [inside.example.org]\ntls: {certificate: tls.crt, key: tls.key}")
		c.restart()
		before := must(c.shown(host, organisation.PEM()))
		for _, name := range []string{auth.ManagerName, "inside.example.org"} {
			check(t, errorOf(c.shown(name, c.authority.PEM())))
		}

		for fault, files := range map[string][2][]byte{
			"does not match":   {second, first},
			"cut short":        {slices.Concat(second, []byte(organisation.PEM()[:200])), second},
			"find any PEM":     {nil, nil},
			"valid only from ": {expired, expired},
		} {
			install(files[0], files[1])
			if err := c.server.ReloadCertificates(); !strings.Contains(fmt.Sprint(err), fault) {
				t.Errorf("got %v, want %q", err, fault)
			}
			if !must(c.shown(host, organisation.PEM())).Equal(before) {
				t.Errorf("files that were refused with %q are in force", fault)
			}
		}

		install(second, second)
		eventually(t, "the renewal is in force", func() bool { return !must(c.shown(host, organisation.PEM())).Equal(before) })
		metrics := must(c.admin.fetch(http.MethodGet, "/metrics", nil))
		for name, cert := range map[string]*x509.Certificate{
			"organisation": must(tls.X509KeyPair(second, second)).Leaf,
			"daemon":       must(c.shown(auth.ManagerName, c.authority.PEM())),
			"authority":    must(tls.X509KeyPair([]byte(c.authority.PEM()), must(c.authority.Secret()))).Leaf,
		} {
			const format = "bobbin_certificate_expiry_timestamp_seconds{certificate=%q} %g\n"
			if want := fmt.Sprintf(format, name, float64(cert.NotAfter.Unix())); !strings.Contains(metrics, want) {
				t.Errorf("the metrics lack %s", want)
			}
		}

		impostor := must(auth.Trust(c.authority.PEM() + organisation.PEM()))
		check(t, impostor.Use(must(organisation.IssueNode("n1", time.Hour)), auth.NodeName("n1")))
		node := c.through(must(rpc.NewManager(c.addresses, impostor, "")), "")
		_, err := node.RenewTokens(t.Context(), &pb.RenewTokensRequest{})
		if err == nil {
			t.Error("a certificate from the organisation's CA passed for a node's")
		}
	})
}
