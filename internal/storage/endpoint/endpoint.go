// Package endpoint describes the storage servers that an operator lists, finds
// the one that serves a URL, and connects to it with a tenant's credential.
package endpoint

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/bobbin-run/bobbin/internal/config"
	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/hdfs"
)

// An Endpoint is one S3 service or one HDFS.
type Endpoint struct {
	// Kind is s3 or hdfs.
	Kind string `yaml:"kind" config:"enum"`
	// URL is the S3 service, or a NameNode's web address.
	URL string `yaml:"url"`
	// CA is PEM text that replaces the system's roots.
	CA string `yaml:"ca,omitempty"`

	Region string `yaml:"region,omitempty"`
	// Buckets are those that it serves. With none, it serves all that no other endpoint lists.
	Buckets []string `yaml:"buckets,omitempty"`
	// VirtualHosts puts the bucket in the host's name instead of the path.
	VirtualHosts bool `yaml:"virtual_hosts,omitempty"`
	// Encryption is asked for with each new object, for buckets whose policy requires that.
	Encryption string `yaml:"encryption,omitempty"`
	// KMSKey is the id, alias or ARN of the key for an Encryption by KMS.
	KMSKey string `yaml:"kms_key,omitempty"`
	// RequesterPays accepts the charges of buckets whose owners pass them on.
	RequesterPays bool `yaml:"requester_pays,omitempty"`
	// AWSProfiles are lent to users who have stored no credential. The first that lists a user is theirs.
	AWSProfiles []AWSProfile `yaml:"aws_profiles,omitempty"`

	// Standby is the web addresses of the other NameNodes.
	Standby []string `yaml:"standby,omitempty"`
	// Aliases are what an hdfs:// URL may call it, besides its name and its URL's host and port.
	Aliases []string `yaml:"aliases,omitempty"`
	// DataNodes are the hosts that a NameNode may redirect to, besides its own.
	DataNodes []string `yaml:"datanodes,omitempty"`
	// User is who every tenant is to HDFS. Unset, each is their own user or account.
	User string `yaml:"user,omitempty"`
	// Umask is the rights, in octal, that new files and folders lack. It is 022 if unset.
	Umask string `yaml:"umask,omitempty"`
}

// An AWSProfile is one of the ResourceManager's own AWS identities, and those whose jobs may use it.
type AWSProfile struct {
	// Name is a profile in the ResourceManager's ~/.aws, or "default" for what AWS's tools use without one.
	Name string `yaml:"profile"`
	// Users are names, "@group", or "*" for everyone.
	Users []string `yaml:"users"`
}

// Validate returns the first fault in e.
func (e Endpoint) Validate() error {
	_, urlErr := parseAddress(e.URL)
	_, caErr := e.roots()
	common := cmp.Or(config.At(urlErr, "url"), config.At(caErr, "ca"))
	switch e.Kind {
	case storage.S3:
		return cmp.Or(common, e.validateS3())
	case storage.HDFS:
		return cmp.Or(common, e.validateHDFS())
	}
	return config.At(errors.New("want s3 or hdfs"), "kind")
}

var encryptions = []string{"AES256", "aws:kms", "aws:kms:dsse"}

func (e Endpoint) validateS3() error {
	const regionCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
	switch {
	case e.Standby != nil || e.Aliases != nil || e.DataNodes != nil || e.User != "" || e.Umask != "":
		return errors.New("standby, aliases, datanodes, user and umask are for kind hdfs")
	case strings.Trim(e.Region, regionCharacters) != "":
		return config.At(errors.New("want a name like eu-west-1"), "region")
	case e.Encryption != "" && !slices.Contains(encryptions, e.Encryption):
		return config.At(errors.New("want one of "+strings.Join(encryptions, ", ")), "encryption")
	case e.KMSKey != "" && !strings.HasPrefix(e.Encryption, "aws:kms"):
		return config.At(errors.New("needs the encryption aws:kms or aws:kms:dsse"), "kms_key")
	case strings.ContainsFunc(e.KMSKey, func(r rune) bool { return r <= ' ' || r > '~' }):
		return config.At(errors.New("want a key's id, alias or ARN"), "kms_key")
	}
	for i, profile := range e.AWSProfiles {
		if err := profile.validate(); err != nil {
			return config.At(err, "aws_profiles", i)
		}
	}
	return checkEach("buckets", e.Buckets, "want a bucket's name alone", e.isHost)
}

func (p AWSProfile) validate() error {
	if p.Name == "" || len(p.Users) == 0 {
		return errors.New("want a profile and those who may use it, as in {profile: etl, users: [ana]}")
	}
	return checkEach("users", p.Users, `want a user, "@group" or "*"`, func(entry string) bool {
		return entry == "*" || ids.CheckName("user", strings.TrimPrefix(entry, "@")) == nil
	})
}

func (e Endpoint) validateHDFS() error {
	addressing := e.Region != "" || e.Buckets != nil || e.VirtualHosts
	if addressing || e.Encryption != "" || e.KMSKey != "" || e.RequesterPays || e.AWSProfiles != nil {
		return errors.New("region, buckets, virtual_hosts, encryption, kms_key, requester_pays and aws_profiles are for kind s3")
	}
	isAddress := func(text string) bool {
		_, err := parseAddress(text)
		return err == nil
	}
	_, umaskErr := e.umask()
	return cmp.Or(
		config.At(umaskErr, "umask"),
		checkEach("standby", e.Standby, errAddress.Error(), isAddress),
		checkEach("aliases", e.Aliases, "want a host, or a host and a port", e.isHost),
		checkEach("datanodes", e.DataNodes, "want a host, HOST:PORT, *.DOMAIN or a network like 10.1.0.0/16", hdfs.CheckHost),
	)
}

func (e Endpoint) isHost(host string) bool {
	u, err := storage.ParseURL(e.Kind + "://" + host)
	return err == nil && u.Path == ""
}

func (e Endpoint) umask() (fs.FileMode, error) {
	mask, err := strconv.ParseUint(cmp.Or(e.Umask, "022"), 8, 32)
	if err != nil || mask > 0o077 {
		return 0, errors.New("want octal digits that leave the owner's rights alone, like 027")
	}
	return fs.FileMode(mask), nil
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
	if err != nil {
		return nil, errAddress
	}
	web := u.Scheme == "http" || u.Scheme == "https"
	if !web || u.Hostname() == "" || u.User != nil || u.RawQuery+u.Fragment != "" {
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
		const advice = "`bobbin storage list` shows those that the operator has listed"
		return "", fmt.Errorf("no endpoint of this cluster serves %s://%s: %s", u.Scheme, u.Host, advice)
	}
	return general, nil
}
