package rm

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"strings"

	"github.com/bobbin-run/bobbin/internal/config"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/awsprofile"
	"github.com/bobbin-run/bobbin/internal/storage/endpoint"
	"github.com/bobbin-run/bobbin/internal/storage/remote"
	"github.com/bobbin-run/bobbin/rm/internal/blob"
	"github.com/bobbin-run/bobbin/rm/internal/objects"
)

// Endpoints are S3 and HDFS servers, by name.
type Endpoints = endpoint.Set

func (c *Config) validateBucket() error {
	switch inBucket := storage.IsURL(c.BlobDir); {
	case !inBucket && c.BlobKey != "":
		return config.At(errors.New("is for a blob_dir that starts with s3://"), "blob_key")
	case !inBucket:
		return nil
	case c.BlobKey == "":
		return config.At(errors.New("set blob_key to a file with "+keyFileFields+" for this bucket"), "blob_dir")
	}
	name, err := c.bucketEndpoint()
	if err == nil && len(c.Endpoints[name].AWSProfiles) > 0 {
		err = fmt.Errorf("the endpoint %s lends AWS profiles, with which jobs might reach everyone's bundles and logs: "+
			"list this bucket under an endpoint that lends none", name)
	}
	return config.At(err, "blob_dir")
}

func (c *Config) bucketEndpoint() (name string, err error) {
	u, err := storage.ParseURL(c.BlobDir)
	if err != nil {
		return "", err
	}
	if name, err = c.Endpoints.Find(u); err != nil || u.Kind() != storage.S3 {
		return "", errors.New("want a folder, or an s3:// URL whose bucket one of the endpoints serves")
	}
	return name, nil
}

// keyFile is what [Config.BlobKey] names.
type keyFile struct {
	ID      string `yaml:"access_key_id"`
	Secret  string `yaml:"secret_access_key"`
	Profile string `yaml:"aws_profile"`
}

const keyFileFields = "access_key_id and secret_access_key, or aws_profile"

func (k *keyFile) credential() endpoint.Credential {
	return endpoint.Credential{KeyID: k.ID, Secret: k.Secret}
}

func (k *keyFile) Validate() error {
	switch {
	case k.Profile == "":
		return k.credential().Check(storage.S3)
	case k.ID != "" || k.Secret != "":
		return errors.New("give an access key or aws_profile, not both")
	}
	return nil
}

// The folders below [Config.BlobDir].
const (
	blobsFolder   = "sha256"
	historyFolder = "history"
)

// openBlobDir returns the stores of blobs and of history. The former works until ctx ends.
func (c *Config) openBlobDir(ctx context.Context, durable bool, log *slog.Logger) (*blob.Store, objects.Store, error) {
	if !storage.IsURL(c.BlobDir) {
		folder := func(name string) objects.Folder {
			return objects.Folder{Path: filepath.Join(c.BlobDir, name), Durable: durable}
		}
		blobs, err := blob.Open(ctx, folder(blobsFolder), nil)
		return blobs, folder(historyFolder), err
	}
	transport, err := c.bucketTransport(ctx, log)
	if err != nil {
		return nil, nil, err
	}
	bucket := func(name string) objects.Bucket {
		return objects.Bucket{Transport: transport, URL: storage.Join(strings.TrimRight(c.BlobDir, "/"), name)}
	}
	cache := objects.Folder{Path: filepath.Join(c.DataDir, "blob-cache", blobsFolder), Durable: true}
	blobs, err := blob.Open(ctx, cache, bucket(blobsFolder))
	if err == nil {
		err = bucket(blobsFolder).Check(ctx)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("blob_dir: %w", err)
	}
	return blobs, bucket(historyFolder), nil
}

// bucketTransport signs requests to the bucket in [Config.BlobDir]. Its connections close when ctx ends.
func (c *Config) bucketTransport(ctx context.Context, log *slog.Logger) (http.RoundTripper, error) {
	var key keyFile
	if err := config.Load(c.BlobKey, &key); err != nil {
		return nil, fmt.Errorf("read blob_key, which is YAML with %s: %w", keyFileFields, err)
	}
	name, err := c.bucketEndpoint()
	if err != nil {
		return nil, err
	}
	connections, err := c.Endpoints[name].Connections()
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, connections.CloseIdleConnections)
	login := endpoint.Login{Name: name, Endpoint: c.Endpoints[name], Credential: key.credential()}
	if key.Profile != "" {
		return &profileTransport{login: login, profile: key.Profile, connections: connections, log: log}, nil
	}
	return login.Transport(connections)
}

// A profileTransport signs each request with the key that an AWS profile has at the time.
type profileTransport struct {
	login       endpoint.Login
	profile     string
	connections http.RoundTripper
	log         *slog.Logger
	keys        awsprofile.Cache
}

func (t *profileTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	key, err := t.keys.Key(r.Context(), t.profile, t.log)
	if err != nil && !awsprofile.Temporary(err) {
		err = remote.Refusef("%v", err)
	}
	if err != nil {
		return nil, err
	}
	login := t.login
	login.Credential = endpoint.CredentialFor(key)
	transport, err := login.Transport(t.connections)
	if err != nil {
		return nil, err
	}
	return transport.RoundTrip(r)
}
