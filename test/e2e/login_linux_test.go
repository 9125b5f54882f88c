package e2e

import (
	"crypto/rand"
	"crypto/x509"
	"math/big"
	"net"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/internal/auth"
)

// Only on Linux does SSL_CERT_FILE stand in for the system's roots.
func TestAURLIsEnoughWithTheOrganisationsCertificate(t *testing.T) {
	t.Parallel()
	sh, c, provider := startWithProvider(t)
	address := strings.Fields(c.Admin.Must("admin", "user", "invite"))[2]
	pair := sh.Write("organisation.pem", loopbackCertificate(t))
	c.Manager.Append("tls: {certificate: " + pair + ", key: " + pair + "}\n")
	c.Manager.Restart(syscall.SIGTERM)
	c.Admin.Must("whoami")

	ana := sh.With("SSL_CERT_FILE="+pair, "BROWSER=true")
	login := ana.Start("login", strings.TrimPrefix(address, "https://"), "--cluster", "ana.yaml")
	statusOf(t, provider.Visit(regexp.MustCompile(`http://\S+`).FindString(login.Await(provider.Issuer)), "1").String())
	if result := login.Wait(); result.Status != 0 || strings.Contains(sh.Read("ana.yaml"), "CERTIFICATE") {
		t.Fatalf("got %v, and the file:\n%s", result, sh.Read("ana.yaml"))
	}
	ana.Must("whoami", "--cluster", "ana.yaml")
}

// loopbackCertificate returns a self-signed certificate and its key, as PEM text.
func loopbackCertificate(t *testing.T) string {
	key, err := auth.NewKey()
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	pair, err := auth.EncodePair(der, key)
	if err != nil {
		t.Fatal(err)
	}
	return string(pair)
}
