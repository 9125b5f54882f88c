package hdfs

import (
	"cmp"
	"encoding/json"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/bobbin-run/bobbin/internal/storage/remote"
)

// An operation is what an [FS] asks of WebHDFS.
type operation struct {
	method     string
	access     remote.Access
	parameters []string
	redirected bool // to a DataNode
}

var operations = map[string]operation{
	"GETFILESTATUS":         {http.MethodGet, remote.Read, nil, false},
	"GETFILEBLOCKLOCATIONS": {http.MethodGet, remote.Read, nil, false},
	"LISTSTATUS_BATCH":      {http.MethodGet, remote.Read, []string{"startafter"}, false},
	"OPEN":                  {http.MethodGet, remote.Read, []string{"offset", "length"}, true},
	"CREATE":                {http.MethodPut, remote.Write, []string{"overwrite"}, true},
	"MKDIRS":                {http.MethodPut, remote.Write, nil, false},
	"RENAME":                {http.MethodPut, remote.Write, []string{"destination", "renameoptions"}, false},
	"DELETE":                {http.MethodDelete, remote.Write, []string{"recursive"}, false},
}

// Needs returns the access that a request takes. It refuses any that an [FS]
// would not make, since a parameter can change whom HDFS takes the caller for.
func Needs(r *http.Request, path string) ([]remote.Need, error) {
	query := r.URL.Query()
	op := operations[query.Get("op")]
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if len(query[name]) > 1 || name != "op" && !slices.Contains(op.parameters, name) {
			return nil, remote.Refusef("a container may not give WebHDFS the parameter %.100q", name)
		}
	}
	if op.method != r.Method {
		return nil, remote.Refusef("%s %.100q is not among the WebHDFS requests that a container may make", r.Method, query.Get("op"))
	}
	needs := []remote.Need{{Path: path, Access: op.access}}
	if query.Has("destination") {
		needs = append(needs, remote.Need{Path: query.Get("destination"), Access: remote.Write})
	}
	return needs, nil
}

// A Server is the transport that sends an [FS]'s requests to a NameNode as one
// user, and follows them to a DataNode. It turns every refusal into a [remote.Error].
type Server struct {
	// NameNodes are tried in turn, from the one that answered last.
	NameNodes []*url.URL
	// DataNodes are the hosts that a redirect may name besides the NameNode's own; see [CheckHost].
	DataNodes []string
	// Advice says how to allow another DataNode.
	Advice string
	// User is who HDFS is told is calling, unless there is a delegation Token.
	User, Token string
	Transport   http.RoundTripper

	active atomic.Int32
}

// RoundTrip sends a request's body only to the DataNode.
func (s *Server) RoundTrip(in *http.Request) (response *http.Response, err error) {
	subject, err := remote.Subject(in)
	if err != nil {
		return nil, remote.Refusef("%v", err)
	}
	query := in.URL.Query()
	if s.Token != "" {
		query.Set("delegation", s.Token)
	} else {
		query.Set("user.name", s.User)
	}
	var target url.URL
	for i, first := 0, int(s.active.Load()); i < len(s.NameNodes); i++ {
		next := (first + i) % len(s.NameNodes)
		target = *s.NameNodes[next]
		target.Path = strings.TrimSuffix(target.Path, "/") + "/webhdfs/v1" + cmp.Or(subject.Path, "/")
		target.RawPath, target.RawQuery = remote.Escape(target.Path), query.Encode()
		if response, err = s.send(in, &target, false); err == nil || remote.Lasting(err) {
			s.active.Store(int32(next))
			break
		}
	}
	redirected := operations[query.Get("op")].redirected
	switch {
	case err != nil:
		return nil, err
	case response.StatusCode < http.StatusMultipleChoices && in.ContentLength == 0:
		return response, nil
	}
	response.Body.Close()
	location, err := target.Parse(response.Header.Get("Location"))
	switch {
	case err != nil || !redirected || response.StatusCode != http.StatusTemporaryRedirect:
		return nil, remote.Refusef("the server answered %s, which WebHDFS would not: check the endpoint's URL", response.Status)
	case location.Scheme != "https" && location.Scheme != target.Scheme:
		return nil, remote.Refusef("the NameNode redirects from %s to %.20s, which is not followed", target.Scheme, location.Scheme)
	case !strings.EqualFold(location.Hostname(), target.Hostname()) && !slices.ContainsFunc(s.DataNodes, func(pattern string) bool { return matches(pattern, location) }):
		return nil, remote.Refusef("the NameNode redirects to %.100s, which is not an allowed DataNode: %s", location.Host, s.Advice)
	}
	if response, err = s.send(in, location, true); err == nil && response.StatusCode >= http.StatusMultipleChoices {
		response.Body.Close()
		return nil, remote.Refusef("the DataNode %s redirects again, which is not followed", location.Host)
	}
	return response, err
}

func (s *Server) send(in *http.Request, target *url.URL, withBody bool) (*http.Response, error) {
	out := (&http.Request{Method: in.Method, URL: target, Header: http.Header{}}).WithContext(in.Context())
	out.Header.Set("X-Xsrf-Header", "bobbin") // for servers that guard against forged requests from browsers
	if withBody {
		out.Header.Set("Content-Type", "application/octet-stream")
		out.ContentLength = in.ContentLength
		if out.ContentLength != 0 {
			out.Body = in.Body
		}
	}
	response, err := remote.Send(s.Transport, out)
	if err != nil || response.StatusCode < http.StatusBadRequest {
		return response, err
	}
	defer response.Body.Close()
	data, _ := remote.ReadAnswer(response.Body) // The status will do without it.
	return nil, s.refusal(response.StatusCode, data)
}

// statuses corrects WebHDFS, which answers 403 to nearly everything.
var statuses = map[string]int{
	"FileNotFoundException":      http.StatusNotFound,
	"FileAlreadyExistsException": http.StatusConflict,
	"StandbyException":           http.StatusServiceUnavailable,
	"RetriableException":         http.StatusServiceUnavailable,
	"SafeModeException":          http.StatusServiceUnavailable,
	"BlockMissingException":      http.StatusServiceUnavailable,
	"IOException":                http.StatusInternalServerError,
}

func (s *Server) refusal(status int, body []byte) error {
	var answer struct {
		RemoteException struct{ Exception, Message string }
	}
	if json.Unmarshal(body, &answer) != nil && status == http.StatusUnauthorized {
		return remote.Refusef("HDFS wants Kerberos: get a delegation token (op=GETDELEGATIONTOKEN), and give it to `bobbin storage login`")
	}
	code := answer.RemoteException.Exception
	message, _, _ := strings.Cut(answer.RemoteException.Message, "\n") // A stack trace follows.
	if s.Token != "" {
		message = strings.ReplaceAll(message, s.Token, "(the token)")
	}
	if status == http.StatusNotFound && code == "" {
		return remote.Refusef("the server does not serve WebHDFS: check the endpoint's URL")
	}
	return &remote.Error{Status: cmp.Or(statuses[code], status), Code: code, Message: message}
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
