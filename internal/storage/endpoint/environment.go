package endpoint

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/internal/storage"
)

const (
	dataNodesVariable = "BOBBIN_HDFS_DATANODES"
	tokenVariable     = "BOBBIN_HDFS_TOKEN"
)

// CredentialFrom reads the usual variables for an endpoint of the given kind, and nothing else.
func CredentialFrom(getenv func(string) string, kind string) Credential {
	if kind == storage.HDFS {
		return Credential{Token: getenv(tokenVariable)}
	}
	return Credential{KeyID: getenv("AWS_ACCESS_KEY_ID"), Secret: getenv("AWS_SECRET_ACCESS_KEY"), Token: getenv("AWS_SESSION_TOKEN")}
}

// ForOwner returns the endpoints of a cluster that one person runs for one
// job: those that serve the URLs they typed, as their environment describes them.
func ForOwner(getenv func(string) string, user string, urls []storage.URL) (Set, error) {
	set := Set{}
	for _, u := range urls {
		if name, err := set.Find(u); err == nil && (u.Kind() == storage.S3 || set[name].URL == nameNode(u)) {
			continue
		} else if err == nil {
			return nil, fmt.Errorf("%s is named in two ways that lead to different addresses: use %s:// throughout", u.Host, u.Scheme)
		}
		if u.Kind() == storage.S3 {
			set[storage.S3] = s3From(getenv)
			if err := set.Validate(); err != nil {
				return nil, fmt.Errorf("check AWS_ENDPOINT_URL and AWS_REGION: %w", err)
			}
			continue
		}
		e := Endpoint{Kind: storage.HDFS, URL: nameNode(u), Aliases: []string{u.Host}, User: cmp.Or(getenv("HADOOP_USER_NAME"), user)}
		e.DataNodes = strings.Fields(strings.ReplaceAll(getenv(dataNodesVariable), ",", " "))
		name := fmt.Sprint("hdfs-", len(set)+1)
		for known, other := range set {
			if other.URL == e.URL {
				name, e.Aliases = known, append(e.Aliases, other.Aliases...)
			}
		}
		if err := e.Validate(); err != nil {
			return nil, fmt.Errorf("check %s and %s: %w", u, dataNodesVariable, err)
		}
		set[name] = e
	}
	return set, nil
}

func s3From(getenv func(string) string) Endpoint {
	region := cmp.Or(getenv("AWS_REGION"), getenv("AWS_DEFAULT_REGION"), "us-east-1")
	address := cmp.Or(getenv("AWS_ENDPOINT_URL_S3"), getenv("AWS_ENDPOINT_URL"), "https://s3."+region+".amazonaws.com")
	return Endpoint{Kind: storage.S3, URL: address, Region: region}
}

// nameNode returns the web address for u. An hdfs:// URL names the port of
// Hadoop's own protocol, so its usual ones stand for the usual web port.
func nameNode(u storage.URL) string {
	address, port := url.URL{Scheme: "http", Host: u.Host}, "9870"
	if u.Scheme == "swebhdfs" {
		address.Scheme, port = "https", "9871"
	}
	if address.Port() == "" || u.Scheme == "hdfs" && slices.Contains([]string{"8020", "9000", "9820"}, address.Port()) {
		address.Host = net.JoinHostPort(address.Hostname(), port)
	}
	return address.String()
}
