package hdfs

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/internal/storage/remote"
)

// activeLifetime is how long a NameNode that was found active is used without another check.
const activeLifetime = 15 * time.Second

// An activeNameNode is the one that answered last.
type activeNameNode struct {
	index int       // in [Server.NameNodes]
	until time.Time // when its state is checked again
}

// askActive tries the NameNodes in turn, from the one that answered last, and
// also returns the address of the request that was answered.
//
// Reads too go only to the active NameNode. An Observer would answer them, but from
// a copy that lags, in which a job's files may be missing or shorter than they are.
func (s *Server) askActive(ctx context.Context, method, path string, query url.Values) (*http.Response, *url.URL, error) {
	last := cmp.Or(s.active.Load(), &activeNameNode{})
	var failure error
	for turn := range s.NameNodes {
		index := (last.index + turn) % len(s.NameNodes)
		nameNode, active := s.NameNodes[index], last
		if len(s.NameNodes) > 1 && (turn > 0 || time.Now().After(last.until)) {
			if err := s.checkActive(ctx, nameNode); err != nil {
				failure = cmp.Or(failure, err)
				continue
			}
			active = &activeNameNode{index, time.Now().Add(activeLifetime)}
		}
		target := s.address(nameNode, webHDFS+cmp.Or(path, "/"), query)
		response, err := s.send(newRequest(ctx, method, target))
		if err == nil || remote.Lasting(err) {
			s.active.Store(active)
			return response, target, err
		}
		failure = err // It says more than that another NameNode is not active.
	}
	s.active.Store(&activeNameNode{index: last.index})
	return nil, nil, failure
}

// checkActive fails for a NameNode that does not answer, or is a standby or an Observer.
func (s *Server) checkActive(ctx context.Context, nameNode *url.URL) error {
	response, err := remote.Send(s.Transport, newRequest(ctx, http.MethodGet, s.address(nameNode, "/isActive", nil)))
	if err != nil {
		return err
	}
	_, _ = remote.ReadAnswer(response.Body) // only so that the connection can be used again
	response.Body.Close()
	switch response.StatusCode {
	case http.StatusMethodNotAllowed:
		return &remote.Error{Status: http.StatusServiceUnavailable, Message: "the NameNode " + nameNode.Host + " is not the active one"}
	case http.StatusUnauthorized, http.StatusForbidden:
		return s.checkTakesWrites(ctx, nameNode)
	}
	return nil // It is active, or is a gateway or a Hadoop from before there were Observers.
}

// checkTakesWrites is for sites that keep /isActive behind Kerberos. Making the
// root folder changes nothing, and a NameNode checks its own state before anything else.
func (s *Server) checkTakesWrites(ctx context.Context, nameNode *url.URL) error {
	response, err := s.send(newRequest(ctx, http.MethodPut, s.address(nameNode, webHDFS+"/", url.Values{"op": {"MKDIRS"}})))
	if err == nil {
		return response.Body.Close()
	}
	if e, answered := errors.AsType[*remote.Error](err); answered && e.Code != standbyException && e.Code != observerException {
		return nil
	}
	return err
}

const webHDFS = "/webhdfs/v1"

// address returns the URL of a path on a NameNode, with the caller's identity.
func (s *Server) address(nameNode *url.URL, path string, parameters url.Values) *url.URL {
	query := url.Values{}
	maps.Copy(query, parameters)
	if s.Token != "" {
		query.Set("delegation", s.Token)
	} else {
		query.Set("user.name", s.User)
	}
	target := *nameNode
	target.Path = strings.TrimSuffix(target.Path, "/") + path
	target.RawPath, target.RawQuery = remote.Escape(target.Path), query.Encode()
	return &target
}
