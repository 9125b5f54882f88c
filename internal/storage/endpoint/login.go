package endpoint

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/awsprofile"
	"github.com/bobbin-run/bobbin/internal/storage/hdfs"
	"github.com/bobbin-run/bobbin/internal/storage/remote"
	"github.com/bobbin-run/bobbin/internal/storage/s3"
)

// A Credential is one tenant's, for one endpoint. The zero Credential is none.
type Credential struct {
	KeyID, Secret string // of an S3 access key
	Token         string // an S3 session token, or an HDFS delegation token
}

// CredentialFor returns an S3 key as a Credential.
func CredentialFor(key s3.Key) Credential {
	return Credential{KeyID: key.ID, Secret: key.Secret, Token: key.SessionToken}
}

// maxSecret is several times the longest session token that AWS issues.
const maxSecret = 16 << 10

// Check says why c cannot be a credential for an endpoint of the given kind, without repeating any of it.
func (c Credential) Check(kind string) error {
	all := c.KeyID + c.Secret + c.Token
	unprintable := func(r rune) bool { return r < ' ' || r > '~' }
	switch {
	case kind == storage.S3 && (c.KeyID == "" || c.Secret == ""):
		return errors.New("an S3 credential needs an access key's id and its secret")
	case kind == storage.HDFS && (c.Token == "" || all != c.Token):
		return errors.New("an HDFS credential is a delegation token alone")
	case len(all) > maxSecret:
		return fmt.Errorf("the credential is longer than the limit of %d bytes", maxSecret)
	case strings.ContainsFunc(all, unprintable) || strings.ContainsAny(c.KeyID+c.Token, " ,"):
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
		return l.s3Server(addresses[0], connections), nil
	}
	umask, err := e.umask()
	if err != nil {
		return nil, fmt.Errorf("endpoint %s: umask: %w", l.Name, err)
	}
	return &hdfs.Server{
		NameNodes: addresses, DataNodes: e.DataNodes, Umask: umask,
		User: cmp.Or(e.User, l.User), Token: l.Credential.Token,
		Advice:    "an operator lists it under the endpoint's `datanodes`; without a cluster, set " + dataNodesVariable,
		Transport: connections,
	}, nil
}

func (l Login) s3Server(address *url.URL, connections http.RoundTripper) s3.Server {
	e := l.Endpoint
	setting := func(key, variable string) string {
		return "set the endpoint's `" + key + "`, or without a cluster " + variable
	}
	return s3.Server{
		URL: address, Region: e.Region, VirtualHosts: e.VirtualHosts,
		Encryption: e.Encryption, KMSKey: e.KMSKey, RequesterPays: e.RequesterPays,
		Key: s3.Key{ID: l.Credential.KeyID, Secret: l.Credential.Secret, SessionToken: l.Credential.Token},
		Advice: s3.Advice{
			Key: "run `bobbin storage login " + l.Name + "`; without a cluster, set AWS_PROFILE or AWS_ACCESS_KEY_ID " +
				"and its secret, or " + awsprofile.MetadataVariable + "=false for an EC2 instance's role",
			Region:        setting("region", "AWS_REGION"),
			Encryption:    setting("encryption", encryptionVariable),
			RequesterPays: setting("requester_pays", requesterPaysVariable+"=true"),
		},
		Transport: connections,
	}
}
