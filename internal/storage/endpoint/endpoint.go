// Package endpoint describes the storage servers that an operator lists, finds
// the one that serves a URL, and connects to it with a tenant's credential.
package endpoint

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/internal/config"
	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/hdfs"
	"github.com/bobbin-run/bobbin/internal/storage/remote"
	"github.com/bobbin-run/bobbin/internal/storage/s3"
)

// An Endpoint is one S3 service or one HDFS.
type Endpoint struct {
	// Kind is s3 or hdfs.
	Kind string `yaml:"kind"`
	// URL is the S3 service, or a NameNode's web address.
	URL string `yaml:"url"`
	// CA is PEM text that replaces the system's roots.
	CA string `yaml:"ca,omitempty"`

	Region string `yaml:"region,omitempty"`
	// Buckets are those that it serves. With none, it serves all that no other endpoint lists.
	Buckets []string `yaml:"buckets,omitempty"`
	// VirtualHosts puts the bucket in the host's name instead of the path.
	VirtualHosts bool `yaml:"virtual_hosts,omitempty"`

	// Standby is the web addresses of the other NameNodes.
	Standby []string `yaml:"standby,omitempty"`
	// Aliases are what an hdfs:// URL may call it, besides its name and its URL's host and port.
	Aliases []string `yaml:"aliases,omitempty"`
	// DataNodes are the hosts that a NameNode may redirect to, besides its own.
	DataNodes []string `yaml:"datanodes,omitempty"`
	// User is who every tenant is to HDFS. Unset, each is their own user or account.
	User string `yaml:"user,omitempty"`
}

// Validate returns the first fault in e.
func (e Endpoint) Validate() error {
	forS3 := e.Region != "" || e.Buckets != nil || e.VirtualHosts
	forHDFS := e.Standby != nil || e.Aliases != nil || e.DataNodes != nil || e.User != ""
	switch {
	case e.Kind != storage.S3 && e.Kind != storage.HDFS:
		return config.At(errors.New("want s3 or hdfs"), "kind")
	case e.Kind == storage.S3 && forHDFS:
		return errors.New("standby, aliases, datanodes and user are for kind hdfs")
	case e.Kind == storage.HDFS && forS3:
		return errors.New("region, buckets and virtual_hosts are for kind s3")
	case strings.Trim(e.Region, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_") != "":
		return config.At(errors.New("want a name like eu-west-1"), "region")
	}
	_, urlErr := parseAddress(e.URL)
	_, caErr := e.roots()
	isHost := func(host string) bool {
		u, err := storage.ParseURL(e.Kind + "://" + host)
		return err == nil && u.Path == ""
	}
	return cmp.Or(config.At(urlErr, "url"), config.At(caErr, "ca"),
		checkEach("standby", e.Standby, errAddress.Error(), func(text string) bool { _, err := parseAddress(text); return err == nil }),
		checkEach("buckets", e.Buckets, "want a bucket's name alone", isHost),
		checkEach("aliases", e.Aliases, "want a host, or a host and a port", isHost),
		checkEach("datanodes", e.DataNodes, "want a host, HOST:PORT, *.DOMAIN or a network like 10.1.0.0/16", hdfs.CheckHost))
}

func checkEach(key string, list []string, want string, valid func(string) bool) error {
	for i, entry := range list {
		if !valid(entry) {
			return config.At(errors.New(want), key, i)
		}
	}
	return nil
}

var errAddress = errors.New("want http://HOST:PORT or https://HOST:PORT, without credentials or a query")

func parseAddress(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil || u.RawQuery+u.Fragment != "" {
		return nil, errAddress
	}
	return u, nil
}

func (e Endpoint) roots() (*x509.CertPool, error) {
	if e.CA == "" {
		return nil, nil
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(e.CA)) {
		return nil, errors.New("want the text of a PEM certificate")
	}
	return roots, nil
}

// Hosts returns the buckets or NameNodes by which URLs name e. None means any bucket.
func (e Endpoint) Hosts(name string) []string {
	if e.Kind == storage.S3 {
		return e.Buckets
	}
	hosts := append([]string{name}, e.Aliases...)
	for _, address := range append([]string{e.URL}, e.Standby...) {
		if u, err := parseAddress(address); err == nil {
			hosts = append(hosts, u.Host)
		}
	}
	return hosts
}

// A Set is a cluster's endpoints, by name.
type Set map[string]Endpoint

// Validate also refuses two endpoints that would serve the same URL.
func (s Set) Validate() error {
	servers := map[[2]string]string{}
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if err := cmp.Or(ids.CheckName("endpoint", name), s[name].Validate()); err != nil {
			return config.At(err, name)
		}
		hosts := s[name].Hosts(name)
		if len(hosts) == 0 {
			hosts = []string{"every bucket"}
		}
		for _, host := range hosts {
			key := [2]string{s[name].Kind, host}
			if other := cmp.Or(servers[key], name); other != name {
				return config.At(fmt.Errorf("the endpoint %s serves %s already", other, host), name)
			}
			servers[key] = name
		}
	}
	return nil
}

// Find returns the name of the endpoint that serves u.
func (s Set) Find(u storage.URL) (string, error) {
	var general string
	for name, e := range s {
		switch hosts := e.Hosts(name); {
		case e.Kind != u.Kind():
		case slices.Contains(hosts, u.Host):
			return name, nil
		case len(hosts) == 0:
			general = name
		}
	}
	if general == "" {
		return "", fmt.Errorf("no endpoint of this cluster serves %s://%s: `bobbin storage list` shows those that the operator has listed", u.Scheme, u.Host)
	}
	return general, nil
}

// A Credential is one tenant's, for one endpoint. The zero Credential is none.
type Credential struct {
	KeyID, Secret string // of an S3 access key
	Token         string // an S3 session token, or an HDFS delegation token
}

// maxSecret is several times the longest session token that AWS issues.
const maxSecret = 16 << 10

// Check says why c cannot be a credential for an endpoint of the given kind, without repeating any of it.
func (c Credential) Check(kind string) error {
	all := c.KeyID + c.Secret + c.Token
	switch {
	case kind == storage.S3 && (c.KeyID == "" || c.Secret == ""):
		return errors.New("an S3 credential needs an access key's id and its secret")
	case kind == storage.HDFS && (c.Token == "" || all != c.Token):
		return errors.New("an HDFS credential is a delegation token alone")
	case len(all) > maxSecret:
		return fmt.Errorf("the credential is longer than the limit of %d bytes", maxSecret)
	case strings.ContainsFunc(all, func(r rune) bool { return r < ' ' || r > '~' }) || strings.ContainsAny(c.KeyID+c.Token, " ,"):
		return errors.New("the credential holds a character that none can: look for a space or a line break")
	}
	return nil
}

// Format keeps a credential out of messages and logs, whatever the verb.
func (Credential) Format(f fmt.State, _ rune) { fmt.Fprint(f, "(a credential)") }

// A Login is all that it takes to reach an endpoint as one tenant.
type Login struct {
	Name       string
	Endpoint   Endpoint
	User       string // the tenant, to HDFS
	Credential Credential
}

// Connections returns a pool of connections to the endpoint, which several logins may share.
func (e Endpoint) Connections() (*http.Transport, error) {
	roots, err := e.roots()
	return remote.NewTransport(roots), err
}

// Transport returns what an [s3.FS] or an [hdfs.FS] sends its requests through.
func (l Login) Transport(connections http.RoundTripper) (http.RoundTripper, error) {
	e := l.Endpoint
	var addresses []*url.URL
	for _, text := range append([]string{e.URL}, e.Standby...) {
		address, err := parseAddress(text)
		if err != nil {
			return nil, fmt.Errorf("endpoint %s: %w", l.Name, err)
		}
		addresses = append(addresses, address)
	}
	if e.Kind == storage.S3 {
		return s3.Server{
			URL: addresses[0], Region: e.Region, VirtualHosts: e.VirtualHosts, Transport: connections,
			Key:    s3.Key{ID: l.Credential.KeyID, Secret: l.Credential.Secret, SessionToken: l.Credential.Token},
			Advice: s3.Advice{Key: "run `bobbin storage login " + l.Name + "`, or without a cluster set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"},
		}, nil
	}
	return &hdfs.Server{
		NameNodes: addresses, DataNodes: e.DataNodes, User: cmp.Or(e.User, l.User), Token: l.Credential.Token, Transport: connections,
		Umask: 0o022, Advice: "an operator lists it under the endpoint's `datanodes`; without a cluster, set " + dataNodesVariable,
	}, nil
}
