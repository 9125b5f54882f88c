// Package etcdtest runs a real etcd on loopback, for tests behind a build tag.
package etcdtest

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/test/peers"
)

// A Cluster is an etcd that ends with the test.
type Cluster struct {
	// Endpoints has the URL of each member.
	Endpoints []string
	// With TLS, Certificate and Key are the files that servers and clients show. The certificate is
	// its own authority.
	Certificate, Key string

	t       testing.TB
	bin     string
	members []*peers.Process
}

// Options say what kind of etcd to start.
type Options struct {
	Members int
	// TLS also makes it require a client's certificate.
	TLS   bool
	Flags []string
}

// Start returns the URL of an etcd with one member, and without TLS.
func Start(t testing.TB) string { return StartCluster(t, Options{Members: 1}).Endpoints[0] }

// StartCluster returns once all members are healthy.
func StartCluster(t testing.TB, options Options) *Cluster {
	c, dir, scheme := &Cluster{t: t}, t.TempDir(), "http://"
	var err error
	c.bin, err = peers.InstallEtcd(t.Context())
	c.check(err)
	flags := options.Flags
	if options.TLS {
		scheme = "https://"
		c.certify(dir)
		flags = append(flags,
			"--client-cert-auth", "--trusted-ca-file", c.Certificate, "--cert-file", c.Certificate, "--key-file", c.Key)
	}
	addresses, err := peers.FreeAddresses(2 * options.Members)
	c.check(err)
	var initial []string
	for i := range options.Members {
		c.Endpoints = append(c.Endpoints, scheme+addresses[2*i])
		initial = append(initial, fmt.Sprintf("m%d=http://%s", i, addresses[2*i+1]))
	}
	for i, endpoint := range c.Endpoints {
		name, peer, _ := strings.Cut(initial[i], "=")
		server := exec.Command(filepath.Join(c.bin, "etcd"), slices.Concat(flags, []string{
			"--name", name, "--data-dir", filepath.Join(dir, name), "--initial-cluster", strings.Join(initial, ","),
			"--listen-client-urls", endpoint, "--advertise-client-urls", endpoint,
			"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer,
		})...)
		member, err := peers.Start(server, filepath.Join(dir, name+".log"))
		c.check(err)
		t.Cleanup(member.Stop)
		c.members = append(c.members, member)
	}
	c.check(c.members[0].Await(t.Context(), func(context.Context) error {
		return peers.Run(c.command("endpoint", "health"))
	}))
	return c
}

func (c *Cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *Cluster) command(args ...string) *exec.Cmd {
	flags := []string{"--endpoints", strings.Join(c.Endpoints, ","), "--command-timeout", "30s"}
	if c.Certificate != "" {
		flags = append(flags, "--cacert", c.Certificate, "--cert", c.Certificate, "--key", c.Key)
	}
	return exec.CommandContext(c.t.Context(), filepath.Join(c.bin, "etcdctl"), append(flags, args...)...)
}

// Etcdctl runs etcd's own command, and returns its output.
func (c *Cluster) Etcdctl(args ...string) string {
	c.t.Helper()
	output, err := c.command(args...).CombinedOutput()
	if err != nil {
		c.t.Fatalf("etcdctl %q: %v\n%s", args, err, output)
	}
	return string(output)
}

// Followers returns the indexes of the members that do not lead etcd. None may be frozen.
func (c *Cluster) Followers() (followers []int) {
	const isLeaderColumn = 4
	for line := range strings.Lines(c.Etcdctl("endpoint", "status")) {
		if columns := strings.Split(line, ", "); columns[isLeaderColumn] == "false" {
			followers = append(followers, slices.Index(c.Endpoints, columns[0]))
		}
	}
	return followers
}

// Freeze pauses a member. Its connections stay open, and nothing comes back on them.
func (c *Cluster) Freeze(member int) (thaw func()) {
	pid := c.members[member].Pid()
	c.check(syscall.Kill(pid, syscall.SIGSTOP))
	return func() { c.check(syscall.Kill(pid, syscall.SIGCONT)) }
}

// ClientTLS returns what a client needs for a cluster with TLS.
func (c *Cluster) ClientTLS() *tls.Config {
	pair, err := tls.LoadX509KeyPair(c.Certificate, c.Key)
	c.check(err)
	roots := x509.NewCertPool()
	roots.AddCert(pair.Leaf)
	return &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots}
}

func (c *Cluster) certify(dir string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	c.check(err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "etcd"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	c.check(err)
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	c.check(err)
	c.Certificate, c.Key = filepath.Join(dir, "etcd.pem"), filepath.Join(dir, "etcd-key.pem")
	c.check(os.WriteFile(c.Certificate, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600))
	c.check(os.WriteFile(c.Key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret}), 0o600))
}
