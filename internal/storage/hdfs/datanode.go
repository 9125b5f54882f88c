package hdfs

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/internal/storage/remote"
)

// dataNodeOf returns where a NameNode's redirect leads, if the operator allows that.
func (s *Server) dataNodeOf(redirect *http.Response, nameNode *url.URL) (*url.URL, error) {
	location, err := nameNode.Parse(redirect.Header.Get("Location"))
	if err != nil || redirect.StatusCode != http.StatusTemporaryRedirect {
		return nil, unexpected(redirect)
	}
	if location.Scheme != "https" && location.Scheme != nameNode.Scheme {
		return nil, remote.Refusef("the NameNode redirects from %s to %.20s, which is not followed", nameNode.Scheme, location.Scheme)
	}
	sameHost := strings.EqualFold(location.Hostname(), nameNode.Hostname())
	listed := slices.ContainsFunc(s.DataNodes, func(pattern string) bool { return matches(pattern, location) })
	if !sameHost && !listed {
		return nil, remote.Refusef("the NameNode redirects to %.100s, which is not an allowed DataNode: %s", location.Host, s.Advice)
	}
	return location, nil
}

// CheckHost checks an allowed DataNode: a name or an address, with a port or
// without, *.DOMAIN, or a network such as 10.1.0.0/16. A network matches only
// redirects to an address, since a name could resolve to anything later.
func CheckHost(pattern string) bool {
	if _, err := netip.ParsePrefix(pattern); err == nil {
		return true
	}
	host := strings.TrimPrefix(pattern, "*.")
	u, err := url.Parse("//" + host)
	return err == nil && host != "" && u.Host == host && !strings.Contains(host, "*")
}

func matches(pattern string, location *url.URL) bool {
	if network, err := netip.ParsePrefix(pattern); err == nil {
		address, err := netip.ParseAddr(location.Hostname())
		return err == nil && network.Contains(address)
	}
	host := location.Hostname()
	if _, _, err := net.SplitHostPort(pattern); err == nil {
		host = location.Host
	}
	host, pattern = strings.ToLower(host), strings.ToLower(pattern)
	domain, wild := strings.CutPrefix(pattern, "*")
	return host == pattern || wild && strings.HasSuffix(host, domain)
}
