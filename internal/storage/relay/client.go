package relay

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/hdfs"
	"github.com/bobbin-run/bobbin/internal/storage/remote"
	"github.com/bobbin-run/bobbin/internal/storage/s3"
)

// A Client is a container's [storage.FS]. It takes paths and URLs of every kind.
type Client struct {
	local storage.Tree
	s3    s3.FS
	hdfs  hdfs.FS
}

// NewClient returns a client that works until ctx ends.
func NewClient(ctx context.Context, local storage.Tree, gateway http.RoundTripper) Client {
	return Client{local, s3.New(ctx, Transport{gateway}), hdfs.New(ctx, Transport{gateway})}
}

func (c Client) holder(path string) storage.FS {
	scheme, _, _ := strings.Cut(path, "://")
	switch kind := (storage.URL{Scheme: scheme}).Kind(); kind {
	case storage.S3:
		return c.s3
	case storage.HDFS:
		return c.hdfs
	}
	return c.local
}

func (c Client) Open(path string) (storage.Reader, error)   { return c.holder(path).Open(path) }
func (c Client) Create(path string) (storage.Writer, error) { return c.holder(path).Create(path) }
func (c Client) Stat(path string) (storage.Entry, error)    { return c.holder(path).Stat(path) }
func (c Client) List(path string) ([]storage.Entry, error)  { return c.holder(path).List(path) }
func (c Client) RemoveAll(path string) error                { return c.holder(path).RemoveAll(path) }

func (c Client) OpenVersion(path string, version storage.Version) (storage.Reader, error) {
	return c.holder(path).OpenVersion(path, version)
}

// Versions makes c a [storage.Fingerprinter].
func (c Client) Versions(dir string, names []string) ([]storage.Version, error) {
	if holder, ok := c.holder(dir).(storage.Fingerprinter); ok {
		return holder.Versions(dir, names)
	}
	return nil, nil
}

// Publisher returns the one that suits the store that holds path.
func (c Client) Publisher(path string) storage.Publisher {
	if tree, ok := c.holder(path).(storage.Tree); ok {
		return storage.ByRename(tree)
	}
	return c.s3.Publisher()
}

// Blocks says where a file's data is, or nothing for a store that is equally far from all nodes.
func (c Client) Blocks(path string) ([]storage.Block, error) {
	if holder, ok := c.holder(path).(hdfs.FS); ok {
		return holder.Blocks(path)
	}
	return nil, nil
}

// Transport is the container's end of the relay.
type Transport struct{ Gateway http.RoundTripper }

// RoundTrip gives back the errors that a [Handler] met.
func (t Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := t.Gateway.RoundTrip(r)
	if err != nil || response.StatusCode < http.StatusMultipleChoices {
		return response, err
	}
	response.Body.Close()
	fields, _ := url.ParseQuery(response.Header.Get(errorHeader))
	status, err := strconv.Atoi(fields.Get("status"))
	if err != nil { // The gateway itself answered, and its 404 must not pass for a missing file.
		return nil, fmt.Errorf("the node's gateway answered %s", response.Status)
	}
	return nil, &remote.Error{Status: status, Code: fields.Get("code"), Message: fields.Get("message")}
}
