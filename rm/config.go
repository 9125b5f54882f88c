package rm

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"time"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/config"
	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/observe"
	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/rm/queues"
)

// Config is a ResourceManager's config file. A zero value stands for the default.
type Config struct {
	// Listen is the host and port to serve on.
	Listen string `yaml:"listen"`
	// Hosts are the names and addresses to put in the certificate, for browsers and curl.
	Hosts []string `yaml:"hosts,omitempty"`
	// TLS is the organisation's own certificate, for browsers and clients.
	TLS *TLS `yaml:"tls,omitempty"`
	// DataDir holds the state, the blobs and the audit log.
	DataDir string `yaml:"data_dir"`
	// BlobDir keeps the blobs and the history elsewhere: in a folder, or at an s3://
	// URL on one of Endpoints. With Etcd, all ResourceManagers must share it.
	BlobDir string `yaml:"blob_dir,omitempty"`
	// CacheDir keeps the results of incremental runs elsewhere. Several ResourceManagers may share it.
	CacheDir string `yaml:"cache_dir,omitempty"`
	// BlobKey is the file with the access key for a BlobDir on S3.
	BlobKey string `yaml:"blob_key,omitempty"`
	// Endpoints are the only S3 and HDFS servers that jobs can reach. They are reloaded with the queues.
	Endpoints Endpoints `yaml:"endpoints,omitempty"`
	// Etcd keeps the state in etcd instead, and elects one active ResourceManager among several.
	Etcd *Etcd `yaml:"etcd,omitempty"`
	// Advertise is the URL that standbys send browsers to. It defaults to Listen's.
	Advertise string `yaml:"advertise,omitempty"`
	// Authority is the file with the cluster's CA certificate and its key.
	Authority string `yaml:"authority"`
	Admin     Admin  `yaml:"admin"`
	// OIDC turns on single sign-on.
	OIDC *OIDC `yaml:"oidc,omitempty"`
	// MetricsTokenHash is the SHA-256 of a credential that opens the metrics and nothing else.
	MetricsTokenHash string `yaml:"metrics_token_hash,omitempty"`
	// Users adds to what `bobbin admin` has granted. It is reloaded with the queues.
	Users     map[string]Grants `yaml:"users,omitempty"`
	Scheduler queues.Config     `yaml:"scheduler,omitempty"`
	Timeouts  Timeouts          `yaml:"timeouts,omitempty"`
	Limits    Limits            `yaml:"limits,omitempty"`
	History   History           `yaml:"history,omitempty"`

	file string // where Load found it
}

// Admin is the first administrator. Changing the hash replaces a lost credential.
type Admin struct {
	Name string `yaml:"name,omitempty"`
	// TokenHash is the SHA-256 of the credential, in hexadecimal.
	TokenHash string `yaml:"token_hash"`
}

// Grants is what one user's jobs may reach on the nodes.
type Grants struct {
	// Account is the Unix account that they open files as.
	Account string      `yaml:"account,omitempty"`
	Data    queues.Data `yaml:"data,omitempty"`
}

// Timeouts says how long things last.
type Timeouts struct {
	// Node and Master are the silences after which each is given up.
	Node   time.Duration `yaml:"node,omitempty"`
	Master time.Duration `yaml:"master,omitempty"`
	// Grant is how long a container may stay granted and not started.
	Grant time.Duration `yaml:"grant,omitempty"`
	// Token and Certificate are lifetimes. Both are renewed well before they end.
	Token       time.Duration `yaml:"token,omitempty"`
	Certificate time.Duration `yaml:"certificate,omitempty"`
	// SigningKey is how long one key signs tokens.
	SigningKey time.Duration `yaml:"signing_key,omitempty"`
	// UnusedBlob is how long a blob is kept that no bundle or application uses.
	UnusedBlob time.Duration `yaml:"unused_blob,omitempty"`
	// UnusedResult is how long an incremental run's result is kept that no later run uses.
	UnusedResult time.Duration `yaml:"unused_result,omitempty"`
}

// Limits bounds what users can take of the ResourceManager itself.
type Limits struct {
	Blob              resource.Bytes `yaml:"blob,omitempty"`
	StoragePerUser    resource.Bytes `yaml:"storage_per_user,omitempty"`
	CachePerUser      resource.Bytes `yaml:"cache_per_user,omitempty"`
	RequestsPerSecond int            `yaml:"requests_per_second,omitempty"`
	// MasterAttempts is the most that a submission may ask for.
	MasterAttempts int `yaml:"master_attempts,omitempty"`
	// ApplicationsPerUser is how many may wait or run at once.
	ApplicationsPerUser int `yaml:"applications_per_user,omitempty"`
	// EndedApplications is how many reports of ended applications are kept.
	EndedApplications int `yaml:"ended_applications,omitempty"`
	// AuditLog bounds this ResourceManager's audit files together.
	AuditLog resource.Bytes `yaml:"audit_log,omitempty"`
}

// sharedAuditLog bounds the cluster's audit log. That is in the state and in memory, and etcd's
// default quota is 2 GiB, so it is much smaller than the files.
func (l Limits) sharedAuditLog() resource.Bytes { return min(l.AuditLog/16, 256*resource.MiB) }

// Load reads and validates a config file. Relative paths in it start at its folder.
func Load(file string) (Config, error) {
	var c Config
	err := config.Load(file, &c)
	if err == nil {
		c.file, err = filepath.Abs(file)
	}
	paths := []*string{&c.DataDir, &c.BlobDir, &c.CacheDir, &c.BlobKey, &c.Authority}
	if c.Etcd != nil {
		paths = append(paths, &c.Etcd.CA, &c.Etcd.Certificate, &c.Etcd.Key)
	}
	if c.OIDC != nil {
		paths = append(paths, &c.OIDC.ClientSecretFile, &c.OIDC.CA)
	}
	if c.TLS != nil {
		paths = append(paths, &c.TLS.Certificate, &c.TLS.Key)
	}
	for _, path := range paths {
		if *path != "" && !filepath.IsAbs(*path) && !storage.IsURL(*path) {
			*path = filepath.Join(filepath.Dir(c.file), *path)
		}
	}
	return c, err
}

func (c *Config) withDefaults() Config {
	full := *c
	t, l := &full.Timeouts, &full.Limits
	full.Admin.Name = cmp.Or(c.Admin.Name, "admin")
	full.CacheDir = cmp.Or(c.CacheDir, filepath.Join(c.DataDir, "results"))
	full.BlobDir = cmp.Or(c.BlobDir, filepath.Join(c.DataDir, "blobs"))
	full.History = c.History.withDefaults()
	t.Node = cmp.Or(t.Node, 15*time.Second)
	t.Master = cmp.Or(t.Master, time.Minute)
	t.Grant = cmp.Or(t.Grant, time.Minute)
	t.Token = cmp.Or(t.Token, time.Hour)
	t.Certificate = cmp.Or(t.Certificate, auth.DefaultCertificateLifetime)
	t.SigningKey = cmp.Or(t.SigningKey, max(24*time.Hour, t.Token))
	t.UnusedResult = cmp.Or(t.UnusedResult, 14*24*time.Hour)
	t.UnusedBlob = cmp.Or(t.UnusedBlob, 24*time.Hour)
	l.Blob = cmp.Or(l.Blob, 4*resource.GiB)
	l.CachePerUser = cmp.Or(l.CachePerUser, 20*resource.GiB)
	l.StoragePerUser = cmp.Or(l.StoragePerUser, 20*resource.GiB)
	l.RequestsPerSecond = cmp.Or(l.RequestsPerSecond, 500)
	l.MasterAttempts = cmp.Or(l.MasterAttempts, 10)
	l.ApplicationsPerUser = cmp.Or(l.ApplicationsPerUser, 10_000)
	l.EndedApplications = cmp.Or(l.EndedApplications, 10_000)
	l.AuditLog = cmp.Or(l.AuditLog, 512*resource.MiB)
	return full
}

// Validate returns the first fault in c.
func (c *Config) Validate() error {
	full := c.withDefaults()
	if _, _, err := net.SplitHostPort(c.Listen); err != nil {
		return config.At(errors.New("want a host and a port, like 0.0.0.0:8032"), "listen")
	}
	if ids.CheckDigest(c.Admin.TokenHash) != nil {
		return config.At(errors.New("want the SHA-256 of the credential, as 64 hexadecimal digits"), "admin", "token_hash")
	}
	if _, err := rpc.ParseAddress(c.Advertise); c.Advertise != "" && err != nil {
		return config.At(err, "advertise")
	}
	if c.Etcd != nil {
		if c.BlobDir == "" {
			return config.At(errors.New("set blob_dir to a bucket, or a folder that all ResourceManagers share, "+
				"or bundles are lost with the active one"), "etcd")
		}
		if err := c.Etcd.Validate(); err != nil {
			return config.At(err, "etcd")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Users)) {
		if err := cmp.Or(ids.CheckName("user", name), c.Users[name].validate()); err != nil {
			return config.At(err, "users", name)
		}
	}
	return cmp.Or(
		required(c.DataDir, "data_dir"),
		config.At(observe.CheckTokenHash(c.MetricsTokenHash), "metrics_token_hash"),
		required(c.Authority, "authority"),
		config.At(c.TLS.validate(), "tls"),
		config.At(ids.CheckName("user", full.Admin.Name), "admin", "name"),
		config.At(c.Scheduler.Validate(), "scheduler"),
		config.At(c.Endpoints.Validate(), "endpoints"),
		c.validateBucket(),
		config.At(c.OIDC.validate(), "oidc"),
		config.At(full.Timeouts.validate(), "timeouts"),
		config.At(full.Limits.validate(), "limits"),
		config.At(full.History.validate(), "history"),
	)
}

func (g Grants) validate() error {
	if g.Account != "" {
		if err := ids.CheckAccount(g.Account); err != nil {
			return config.At(err, "account")
		}
	}
	return cmp.Or(checkPaths(g.Data.Read, "read"), checkPaths(g.Data.Write, "write"))
}

func checkPaths(paths []string, key string) error {
	for i, path := range paths {
		if err := protocol.CheckPath(path); err != nil {
			return config.At(err, "data", key, i)
		}
	}
	return nil
}

func (t Timeouts) validate() error {
	return cmp.Or(
		atLeast(t.Node, time.Second, "node"),
		atLeast(t.Master, time.Second, "master"),
		atLeast(t.Grant, time.Second, "grant"),
		atLeast(t.Token, 3*time.Second, "token"),
		atLeast(t.Certificate, 3*time.Second, "certificate"),
		// A key is kept for one more period after it stops signing, and a token must not outlive
		// it.
		atLeast(t.SigningKey, t.Token, "signing_key"),
		atLeast(t.UnusedResult, time.Second, "unused_result"),
		atLeast(t.UnusedBlob, time.Second, "unused_blob"),
	)
}

func (l Limits) validate() error {
	return cmp.Or(
		atLeast(l.Blob, 1, "blob"),
		atLeast(l.CachePerUser, 1, "cache_per_user"),
		atLeast(l.StoragePerUser, 1, "storage_per_user"),
		atLeast(l.RequestsPerSecond, 1, "requests_per_second"),
		atLeast(l.MasterAttempts, 1, "master_attempts"),
		atLeast(l.ApplicationsPerUser, 1, "applications_per_user"),
		atLeast(l.EndedApplications, 1, "ended_applications"),
		atLeast(l.AuditLog, 64*resource.KiB, "audit_log"),
	)
}

func required(value, key string) error {
	if value == "" {
		return config.At(errors.New("must be set"), key)
	}
	return nil
}

func atLeast[T cmp.Ordered](value, least T, key string) error {
	if value < least {
		return config.At(fmt.Errorf("must be at least %v", least), key)
	}
	return nil
}
