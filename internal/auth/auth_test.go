package auth

import (
	"crypto/tls"
	"encoding/base64"
	"errors"
	"net"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/resource"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var (
	now    = time.Unix(1_800_000_000, 0)
	signer = SigningKey(strings.Repeat("k", 32)).Signer()
	sample = Token{
		Container: ids.Container{Epoch: 2, Application: ids.Application{Cluster: 17, Number: 3}, Attempt: 1, Number: 9},
		User:      "ana", Node: "node-1", Expires: now.Add(time.Minute),
		Resource: resource.Resource{Memory: resource.GiB, CPU: 500, Named: map[string]int64{"gpu": 1}},
	}
)

func verifier() *Verifier {
	v := &Verifier{}
	v.SetKeys(map[string][]byte{signer.ID: signer.Public})
	return v
}

func TestTokens(t *testing.T) {
	v, text := verifier(), must(signer.Sign(sample))
	if got, err := v.Verify(text, now); err != nil || !reflect.DeepEqual(got, sample) {
		t.Fatalf("got %+v, %v", got, err)
	}
	parts, encode := strings.Split(text, "."), base64.RawURLEncoding.EncodeToString
	claims := string(must(base64.RawURLEncoding.DecodeString(parts[1])))
	bigger := strings.Replace(claims, `"millicores":500`, `"millicores":900`, 1)
	for name, c := range map[string]struct {
		text string
		at   time.Time
		want error
	}{
		"missing": {"", now, ErrNoToken},
		"expired": {text, sample.Expires, ErrExpiredToken},
		"altered": {parts[0] + "." + encode([]byte(bigger)) + "." + parts[2], now, ErrForgedToken},
		"unsigned": {
			encode([]byte(`{"alg":"none","kid":"`+signer.ID+`"}`)) + "." + parts[1] + ".", now, ErrForgedToken,
		},
		"another cluster": {must(NewSigningKey().Signer().Sign(sample)), now, ErrForgedToken},
	} {
		if _, err := v.Verify(c.text, c.at); !errors.Is(err, c.want) || strings.Contains(err.Error(), parts[2]) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
	v.SetKeys(nil)
	if _, err := v.Verify(text, now); !errors.Is(err, ErrForgedToken) {
		t.Errorf("a remembered token outlived its key: %v", err)
	}
}

func FuzzVerify(f *testing.F) {
	f.Add(must(signer.Sign(sample)))
	f.Add("e30.e30.")
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := verifier().Verify(text, now); err == nil && !reflect.DeepEqual(got, sample) {
			t.Errorf("%q passes for %+v, which was never signed", text, got)
		}
	})
}

func TestDaemonsAreKnownByRole(t *testing.T) {
	authority, stranger := must(ParseAuthority(must(must(NewAuthority()).Secret()))), must(NewAuthority())
	daemon := func(issuer *Authority, pair []byte, name string) *Identity {
		id := must(Trust(issuer.PEM()))
		if err := id.Use(pair, name); err != nil {
			t.Fatal(err)
		}
		id.roots = must(Trust(authority.PEM())).roots
		return id
	}
	manager := daemon(authority, must(authority.IssueManager(nil, time.Hour)), ManagerName)
	node := daemon(authority, must(authority.IssueNode("n1", time.Hour)), NodeName("n1"))
	impostor := daemon(stranger, must(stranger.IssueNode("n1", time.Hour)), NodeName("n1"))
	for name, c := range map[string]struct {
		client, server *Identity
		wants, seen    string
	}{
		"node to manager":     {node, manager, ManagerName, "node n1"},
		"manager to node":     {manager, node, NodeName("n1"), "the ResourceManager"},
		"relayed call":        {node.Anonymous(), manager, ManagerName, "nobody"},
		"node poses":          {manager, node, ManagerName, "refused"},
		"wrong node":          {manager, node, NodeName("n2"), "refused"},
		"foreign node calls":  {impostor, manager, ManagerName, "refused"},
		"foreign node serves": {manager, impostor, NodeName("n1"), "refused"},
	} {
		if got := handshake(t, c.client.ClientTLS(c.wants), c.server.ServerTLS()); got != c.seen {
			t.Errorf("%s: the server saw %s, want %s", name, got, c.seen)
		}
	}
}

func handshake(t *testing.T, client, server *tls.Config) string {
	listener := must(tls.Listen("tcp", "127.0.0.1:0", server))
	defer listener.Close()
	raw := must(net.Dial("tcp", listener.Addr().String()))
	defer raw.Close()
	done := make(chan error, 1)
	go func() { done <- tls.Client(raw, client).HandshakeContext(t.Context()) }()
	conn := must(listener.Accept()).(*tls.Conn)
	defer conn.Close()
	if errors.Join(conn.HandshakeContext(t.Context()), <-done) != nil {
		return "refused"
	}
	if peer, ok := PeerOf(new(conn.ConnectionState())); ok {
		return peer.String()
	}
	return "nobody"
}
