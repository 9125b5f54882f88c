package endpoint

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/awsprofile"
)

// The variables that stand in for an endpoint's keys where there is no cluster.
const (
	encryptionVariable    = "BOBBIN_S3_ENCRYPTION"
	kmsKeyVariable        = "BOBBIN_S3_KMS_KEY"
	requesterPaysVariable = "BOBBIN_S3_REQUESTER_PAYS"
	dataNodesVariable     = "BOBBIN_HDFS_DATANODES"
	tokenVariable         = "BOBBIN_HDFS_TOKEN"
	umaskVariable         = "BOBBIN_HDFS_UMASK"
)

// CredentialFrom reads the usual variables for an endpoint of the given kind, and nothing else.
func CredentialFrom(getenv func(string) string, kind string) Credential {
	if kind == storage.HDFS {
		return Credential{Token: getenv(tokenVariable)}
	}
	return Credential{KeyID: getenv("AWS_ACCESS_KEY_ID"), Secret: getenv("AWS_SECRET_ACCESS_KEY"), Token: getenv("AWS_SESSION_TOKEN")}
}

// ForOwner returns the endpoints of a cluster that one person runs for one job:
// those that serve the URLs they typed, as this process's environment describes them.
func ForOwner(ctx context.Context, user string, urls []storage.URL) (Set, error) {
	set := Set{}
	for _, u := range urls {
		var err error
		switch name, notFound := set.Find(u); {
		case notFound != nil && u.Kind() == storage.S3:
			set[storage.S3], err = ownersS3(ctx)
		case notFound != nil:
			err = set.addOwnersHDFS(u, user)
		case u.Kind() == storage.HDFS && set[name].URL != nameNode(u):
			err = fmt.Errorf("%s is named in two ways that lead to different addresses: use %s:// throughout", u.Host, u.Scheme)
		}
		if err != nil {
			return nil, err
		}
	}
	return set, nil
}

func ownersS3(ctx context.Context) (Endpoint, error) {
	profile, err := awsprofile.Load(ctx, awsprofile.Default, slog.New(slog.DiscardHandler))
	if err != nil {
		return Endpoint{}, err
	}
	e := Endpoint{
		Kind: storage.S3, URL: profile.URL(ctx), Region: profile.Region(),
		Encryption: os.Getenv(encryptionVariable), KMSKey: os.Getenv(kmsKeyVariable),
	}
	if e.CA, err = profile.CA(); err != nil {
		return Endpoint{}, fmt.Errorf("check AWS_CA_BUNDLE: %w", err)
	}
	pays := cmp.Or(os.Getenv(requesterPaysVariable), "false")
	if e.RequesterPays, err = strconv.ParseBool(pays); err != nil {
		return Endpoint{}, fmt.Errorf("%s is %.40q: give true or false", requesterPaysVariable, pays)
	}
	if profile.HasCredentials() { // Otherwise requests go unsigned, which public buckets accept.
		e.AWSProfiles = []AWSProfile{{Name: awsprofile.Default, Users: []string{"*"}}}
	}
	if err := e.Validate(); err != nil {
		return Endpoint{}, fmt.Errorf("check AWS_ENDPOINT_URL, AWS_REGION, %s and %s: %w", encryptionVariable, kmsKeyVariable, err)
	}
	return e, nil
}

// addOwnersHDFS adds an endpoint for u, or another alias if there is one at the same address.
func (s Set) addOwnersHDFS(u storage.URL, user string) error {
	e := Endpoint{
		Kind: storage.HDFS, URL: nameNode(u), Aliases: []string{u.Host},
		User:      cmp.Or(os.Getenv("HADOOP_USER_NAME"), user),
		DataNodes: strings.Fields(strings.ReplaceAll(os.Getenv(dataNodesVariable), ",", " ")),
		Umask:     os.Getenv(umaskVariable),
	}
	name := fmt.Sprint("hdfs-", len(s)+1)
	for known, other := range s {
		if other.URL == e.URL {
			name, e.Aliases = known, append(e.Aliases, other.Aliases...)
		}
	}
	if err := e.Validate(); err != nil {
		return fmt.Errorf("check %s, %s and %s: %w", u, dataNodesVariable, umaskVariable, err)
	}
	s[name] = e
	return nil
}

// nameNode returns the web address for u. An hdfs:// URL names the port of
// Hadoop's own protocol, so its usual ones stand for the usual web port.
func nameNode(u storage.URL) string {
	address, port := url.URL{Scheme: "http", Host: u.Host}, "9870"
	if u.Scheme == "swebhdfs" {
		address.Scheme, port = "https", "9871"
	}
	rpcPort := u.Scheme == "hdfs" && slices.Contains([]string{"8020", "9000", "9820"}, address.Port())
	if address.Port() == "" || rpcPort {
		address.Host = net.JoinHostPort(address.Hostname(), port)
	}
	return address.String()
}
