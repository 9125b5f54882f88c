package hdfs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/remote"
)

// A Server is the transport that sends an [FS]'s requests to the active NameNode as one
// user, and follows them to a DataNode. It turns every refusal into a [remote.Error].
type Server struct {
	// NameNodes are those of one name service, in any order and any state.
	NameNodes []*url.URL
	// DataNodes are the hosts that a redirect may name besides the NameNode's own; see [CheckHost].
	DataNodes []string
	// Advice says how to allow another DataNode.
	Advice string
	// User is who HDFS is told is calling, unless there is a delegation Token.
	User, Token string
	// Umask is the rights that new files and folders lack, besides those that their parent lacks.
	Umask     fs.FileMode
	Transport http.RoundTripper

	active atomic.Pointer[activeNameNode]
}

// RoundTrip sends a request's body only to the DataNode.
func (s *Server) RoundTrip(in *http.Request) (*http.Response, error) {
	subject, err := remote.Subject(in)
	if err != nil {
		return nil, remote.Refusef("%v", err)
	}
	ctx, query := in.Context(), in.URL.Query()
	op := operations[query.Get("op")]
	if op.creates != 0 {
		mode, err := s.modeFor(ctx, subject)
		if err != nil {
			return nil, err
		}
		query.Set("permission", fmt.Sprintf("%o", mode&op.creates))
	}
	response, nameNode, err := s.askActive(ctx, in.Method, subject.Path, query)
	if err != nil {
		return nil, err
	}
	if response.StatusCode < http.StatusMultipleChoices && in.ContentLength == 0 {
		return response, nil
	}
	response.Body.Close()
	if !op.redirected {
		return nil, unexpected(response)
	}
	dataNode, err := s.dataNodeOf(response, nameNode)
	if err != nil {
		return nil, err
	}
	return s.transfer(in, dataNode)
}

// modeFor returns the mode for a new folder at u, which is no more open than the
// nearest folder above it. A site's umask is applied by Hadoop's clients and not
// by the NameNode, so a request without a mode would make what everyone can read.
func (s *Server) modeFor(ctx context.Context, u storage.URL) (fs.FileMode, error) {
	const owner = 0o700 // The writer must be able to use what it makes.
	for dir := u.String(); dir != storage.Dir(dir); {
		dir = storage.Dir(dir)
		parent, err := New(ctx, s).tryStatus(dir)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return 0, err
		}
		mode, err := strconv.ParseUint(parent.Permission, 8, 12)
		if err != nil {
			break
		}
		return fs.FileMode(mode).Perm()&^s.Umask | owner, nil
	}
	return owner, nil
}

// transfer reads or writes a file's data.
func (s *Server) transfer(in *http.Request, dataNode *url.URL) (*http.Response, error) {
	out := newRequest(in.Context(), in.Method, dataNode)
	out.Header.Set("Content-Type", "application/octet-stream")
	out.ContentLength = in.ContentLength
	if out.ContentLength != 0 {
		out.Body = in.Body
	}
	response, err := s.send(out)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		response.Body.Close()
		return nil, remote.Refusef("the DataNode %s redirects again, which is not followed", dataNode.Host)
	}
	return response, err
}

func newRequest(ctx context.Context, method string, target *url.URL) *http.Request {
	r := &http.Request{Method: method, URL: target, Header: http.Header{}}
	r.Header.Set("X-Xsrf-Header", "bobbin") // for servers that guard against forged requests from browsers
	return r.WithContext(ctx)
}

func (s *Server) send(r *http.Request) (*http.Response, error) {
	response, err := remote.Send(s.Transport, r)
	if err != nil || response.StatusCode < http.StatusBadRequest {
		return response, err
	}
	defer response.Body.Close()
	data, _ := remote.ReadAnswer(response.Body) // The status will do without it.
	return nil, s.refusal(response.StatusCode, data)
}

func unexpected(response *http.Response) error {
	return remote.Refusef("the server answered %s, which WebHDFS would not: check the endpoint's URL", response.Status)
}

// The exceptions with which a NameNode says that it is not the active one.
const (
	standbyException  = "StandbyException"
	observerException = "ObserverRetryOnActiveException"
)

// statuses corrects WebHDFS, which answers 403 to nearly everything.
var statuses = map[string]int{
	"FileNotFoundException":      http.StatusNotFound,
	"FileAlreadyExistsException": http.StatusConflict,
	standbyException:             http.StatusServiceUnavailable,
	observerException:            http.StatusServiceUnavailable,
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
