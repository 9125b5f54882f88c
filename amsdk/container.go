package amsdk

import (
	"context"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/bobbin-run/bobbin/internal/door"
	"github.com/bobbin-run/bobbin/internal/storage"
)

// MasterURL is where a container's [Container.Client] finds the application's master.
const MasterURL = "http://" + door.MasterHost

// ManagerURL is where a container's [Container.Client] finds the ResourceManager.
const ManagerURL = "http://" + door.ManagerHost

// ServiceURL is where a container's [Container.Client] finds an auxiliary
// service of a node. It has no final slash.
func ServiceURL(node, service string) string { return nodeURL(node) + "/aux/" + service }

// BlobURL is where a container's [Container.Client] gets one of its application's blobs, or puts a new one.
func BlobURL(digest string) string { return ManagerURL + "/blobs/" + digest }

func nodeURL(node string) string { return "http://" + node + door.NodeSuffix }

// A Container is the one that this process runs in. It needs no network and no
// credential: its node makes every call on its behalf.
type Container struct {
	ID          string
	Application string
	Node        string
	Memory      Bytes
	CPU         CPU

	// Client reaches [MasterURL] and any [ServiceURL] or [BlobURL], and nothing else. While the master is away,
	// as in a restart, a call to it waits and is repeated until its context ends. So a call may arrive twice.
	Client *http.Client
	// Files reaches the paths that the container's launch grants.
	Files Files

	listen func(context.Context) (net.Listener, error)
}

// Self returns this process's container. From the first call on, child processes
// cannot reach the cluster. An unmanaged master gets one with only an application, a client and a listener.
func Self() (*Container, error) { return self() }

var self = sync.OnceValues(func() (*Container, error) {
	if c, err := attached(); c != nil || err != nil {
		return c, err
	}
	d, err := door.Inherited()
	if err != nil {
		return nil, err
	}
	return newContainer(d)
})

func newContainer(d *door.Door) (*Container, error) {
	memory, err := envNumber("BOBBIN_MEMORY")
	if err != nil {
		return nil, err
	}
	millicores, err := envNumber("BOBBIN_MILLICORES")
	if err != nil {
		return nil, err
	}
	return &Container{
		ID: os.Getenv("BOBBIN_CONTAINER_ID"), Application: os.Getenv("BOBBIN_APPLICATION_ID"), Node: os.Getenv("BOBBIN_NODE"),
		Memory: Bytes(memory), CPU: CPU(millicores),
		Client: &http.Client{Transport: patientTransport{d.Transport()}}, Files: Files{d}, listen: d.Listen,
	}, nil
}

func envNumber(name string) (int64, error) {
	n, err := strconv.ParseInt(os.Getenv(name), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("read %s, which the node sets: %w", name, err)
	}
	return n, nil
}

// ModuleDir returns the folder that holds one of the launch's modules, compiled.
func (c *Container) ModuleDir(name string) (string, error) {
	dir := os.Getenv("BOBBIN_MODULE_" + strings.ToUpper(name))
	if dir == "" {
		return "", fmt.Errorf("the launch of %s has no module called %q", c.ID, name)
	}
	return dir, nil
}

// Listen returns the listener on which a master serves HTTP/1.1 at [MasterURL].
// Only the application's own containers reach it. Call it once.
func (c *Container) Listen(ctx context.Context) (net.Listener, error) { return c.listen(ctx) }

// Caller returns the id of the container that sent a request to a master's
// listener. The node sets it, so a task cannot pose as another.
func Caller(request http.Header) string { return request.Get(door.CallerHeader) }

// Files are those on the container's node, named by absolute, clean paths. Errors
// match [fs.ErrNotExist], [fs.ErrExist] and [fs.ErrPermission] as usual. A
// wasm guest has none of them.
type Files struct{ door *door.Door }

// ErrInterrupted means that the node's agent restarted during a Create, Keep, Rename
// or Exchange, which may or may not have happened. Other calls are simply repeated.
var ErrInterrupted = door.ErrInterrupted

// Open opens a regular file for reading.
func (f Files) Open(ctx context.Context, path string) (*os.File, error) {
	return f.door.Open(ctx, path)
}

// Create creates a file that must not exist yet.
func (f Files) Create(ctx context.Context, path string) (*os.File, error) {
	return f.door.Create(ctx, path)
}

// Keep creates a file in the application's store on this node. The file counts
// against the container's scratch disk, lasts until the application ends, and is
// offered to the application by the node's auxiliary services.
func (f Files) Keep(ctx context.Context, name string) (*os.File, error) {
	return f.door.Keep(ctx, name)
}

// Stat describes a file or folder.
func (f Files) Stat(ctx context.Context, path string) (fs.FileInfo, error) {
	return f.door.Stat(ctx, path)
}

// ReadDir lists a folder of at most a million entries, sorted by name.
func (f Files) ReadDir(ctx context.Context, path string) ([]fs.FileInfo, error) {
	return f.door.ReadDir(ctx, path)
}

// A FileVersion is one state of one file. It is comparable, and the same on every node that mounts the file.
type FileVersion = storage.Version

// Versions returns the version of each named file in a folder, or the zero value for one that cannot be read.
func (f Files) Versions(ctx context.Context, dir string, names []string) ([]FileVersion, error) {
	return f.door.Versions(ctx, dir, names)
}

// MkdirAll creates a folder and its missing parents.
func (f Files) MkdirAll(ctx context.Context, path string) error { return f.door.MkdirAll(ctx, path) }

// Rename moves a file or folder to a path where nothing is.
func (f Files) Rename(ctx context.Context, from, to string) error {
	return f.door.Rename(ctx, from, to)
}

// Exchange swaps two files or folders in one step. On a file system that cannot,
// such as NFS, the error matches [errors.ErrUnsupported].
func (f Files) Exchange(ctx context.Context, a, b string) error { return f.door.Exchange(ctx, a, b) }

// Restrict takes from dir the rights that the folder like denies to its group and to others.
// Call it before dir takes the place of like, so that what was private stays so.
func (f Files) Restrict(ctx context.Context, dir, like string) error {
	return f.door.Restrict(ctx, dir, like)
}

// RemoveAll removes path and all below it. A missing path is no error.
func (f Files) RemoveAll(ctx context.Context, path string) error { return f.door.RemoveAll(ctx, path) }

// SyncDir makes a folder's entries durable.
func (f Files) SyncDir(ctx context.Context, path string) error { return f.door.SyncDir(ctx, path) }
