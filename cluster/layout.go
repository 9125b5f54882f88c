package cluster

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/bobbin-run/bobbin/internal/ids"
)

const (
	defaultManagerPort = 8032
	defaultNodePort    = 8041
	loopback           = "127.0.0.1"
)

// A Layout says where a cluster's daemons listen.
type Layout struct {
	// Etcd lists the endpoints of the etcd that several ResourceManagers need.
	Etcd []string
	// BlobDir is the folder that they share. A local cluster has a default.
	BlobDir string

	managers, nodes []endpoint
	local           bool
}

// Local lays a cluster out on free loopback ports.
func Local(managers, nodes int) (Layout, error) {
	all, err := freeEndpoints(managers + nodes)
	if err != nil {
		return Layout{}, err
	}
	return Layout{managers: all[:managers], nodes: all[managers:], local: true}, nil
}

// OnHosts lays a cluster out on machines, each given as HOST or HOST:PORT.
func OnHosts(managers, nodes []string) (Layout, error) {
	var all []endpoint
	for i, host := range slices.Concat(managers, nodes) {
		port := defaultNodePort
		if i < len(managers) {
			port = defaultManagerPort
		}
		at, err := parseEndpoint(host, port)
		if err != nil {
			return Layout{}, err
		}
		if slices.Contains(all, at) {
			return Layout{}, fmt.Errorf("two daemons would listen at %s: give one another port, as HOST:PORT", at)
		}
		all = append(all, at)
	}
	return Layout{managers: all[:len(managers)], nodes: all[len(managers):]}, nil
}

type endpoint struct {
	host string
	port int
}

func (e endpoint) String() string { return net.JoinHostPort(e.host, strconv.Itoa(e.port)) }

func (e endpoint) url() string { return "https://" + e.String() }

// listen binds loopback as it is, and otherwise every interface: the address
// that others use may belong to a router, or resolve differently on the host.
func (e endpoint) listen() string {
	if onLoopback(e.url()) {
		return e.String()
	}
	return fmt.Sprint(":", e.port)
}

func onLoopback(address string) bool {
	u, err := url.Parse(address)
	return err == nil && (u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback())
}

func parseEndpoint(text string, port int) (endpoint, error) {
	e := endpoint{strings.Trim(text, "[]"), port}
	if host, digits, err := net.SplitHostPort(text); err == nil {
		e.host = host
		e.port, _ = strconv.Atoi(digits) // zero is refused below
	}
	e.host = strings.ToLower(e.host)
	ip := net.ParseIP(e.host)
	isHost := ip != nil && !ip.IsUnspecified() || ip == nil && ids.CheckNode(e.host) == nil
	if !isHost || e.port < 1 || e.port > 65535 {
		return e, fmt.Errorf("%.80q must be a host that the others can reach, like rm.example.org or 10.0.0.5:8032", text)
	}
	return e, nil
}

// freeEndpoints picks from below the ports that systems give to outgoing
// connections, any of which could be taken by the time that a daemon starts.
func freeEndpoints(n int) (found []endpoint, err error) {
	const first, count = 15000, 17000
	for range n + 1000 {
		e := endpoint{loopback, first + rand.N(count)}
		var listener net.Listener
		if listener, err = net.Listen("tcp", e.String()); err != nil {
			continue
		}
		defer listener.Close() // held until all are found, so that none is found twice
		found = append(found, e)
		if len(found) == n {
			return found, nil
		}
	}
	return nil, errors.Join(errors.New("found no free port on loopback"), err)
}
