package door

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"syscall"

	"github.com/bobbin-run/bobbin/internal/storage"
)

// MaxEntries bounds the folder that [Door.ReadDir] lists.
const MaxEntries = 1_000_000

// ErrInterrupted means that the agent restarted during a Create, Keep, Rename or
// Exchange, which may or may not have happened.
var ErrInterrupted = errors.New("the node's agent restarted before it answered")

// Open opens a regular file for reading.
func (d *Door) Open(ctx context.Context, path string) (*os.File, error) {
	return d.file(ctx, opOpen, path)
}

// Create creates a file that must not exist yet.
func (d *Door) Create(ctx context.Context, path string) (*os.File, error) {
	return d.file(ctx, opCreate, path)
}

// Keep creates a file in the application's store on this node.
func (d *Door) Keep(ctx context.Context, name string) (*os.File, error) {
	return d.file(ctx, opKeep, name)
}

func (d *Door) file(ctx context.Context, op operation, path string) (*os.File, error) {
	result, err := d.call(ctx, request{Op: op, Path: []byte(path)})
	return result.file, err
}

// Stat describes a file or folder.
func (d *Door) Stat(ctx context.Context, path string) (fs.FileInfo, error) {
	result, err := d.call(ctx, request{Op: opStat, Path: []byte(path)})
	if err != nil {
		return nil, err
	}
	return result.entries[0], nil
}

// ReadDir lists a folder, sorted by name.
func (d *Door) ReadDir(ctx context.Context, path string) ([]fs.FileInfo, error) {
	result, err := d.call(ctx, request{Op: opReadDir, Path: []byte(path)})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(result.entries, func(a, b *entry) int { return bytes.Compare(a.Base, b.Base) })
	infos := make([]fs.FileInfo, len(result.entries))
	for i := range infos {
		infos[i] = result.entries[i]
	}
	return infos, nil
}

// Versions returns the version of each named file in a folder, or the zero value for one that cannot be read.
func (d *Door) Versions(ctx context.Context, dir string, names []string) ([]storage.Version, error) {
	const perName = 4 // bytes of JSON around it, at most
	versions := make([]storage.Version, 0, len(names))
	for len(versions) < len(names) {
		req, size := request{Op: opVersions, Path: []byte(dir)}, 0
		for _, name := range names[len(versions):] {
			size += len(name) + perName
			if size > maxPath && len(req.Names) > 0 {
				break
			}
			req.Names = append(req.Names, []byte(name))
		}
		result, err := d.call(ctx, req)
		if err != nil {
			return nil, err
		}
		if len(result.versions) != len(req.Names) {
			return nil, fmt.Errorf("%w: %d versions for %d names", errProtocol, len(result.versions), len(req.Names))
		}
		versions = append(versions, result.versions...)
	}
	return versions, nil
}

// MkdirAll creates a folder and its missing parents.
func (d *Door) MkdirAll(ctx context.Context, path string) error { return d.do(ctx, opMkdir, path, "") }

// Rename moves a file or folder to a path where nothing is.
func (d *Door) Rename(ctx context.Context, from, to string) error {
	return d.do(ctx, opRename, from, to)
}

// Exchange swaps two files or folders in one step.
func (d *Door) Exchange(ctx context.Context, a, b string) error { return d.do(ctx, opExchange, a, b) }

// Restrict takes from dir the rights that the folder like denies to its group and to others.
func (d *Door) Restrict(ctx context.Context, dir, like string) error {
	return d.do(ctx, opRestrict, dir, like)
}

// RemoveAll removes path and all below it. A missing path is no error.
func (d *Door) RemoveAll(ctx context.Context, path string) error {
	return d.do(ctx, opRemove, path, "")
}

// SyncDir makes a folder's entries durable.
func (d *Door) SyncDir(ctx context.Context, path string) error { return d.do(ctx, opSync, path, "") }

func (d *Door) do(ctx context.Context, op operation, path, to string) error {
	_, err := d.call(ctx, request{Op: op, Path: []byte(path), To: []byte(to)})
	return err
}

// A result is all the answers to one request.
type result struct {
	file     *os.File
	entries  []*entry // pointers, so that a caller can let go of a long listing bit by bit
	versions []storage.Version
	refusal  *remoteError
}

func (d *Door) call(ctx context.Context, req request) (result, error) {
	r, err := d.deliver(ctx, req)
	if err == nil && r.refusal != nil {
		err = r.refusal
	}
	switch {
	case err == nil:
		return r, nil
	case req.Op == opRename, req.Op == opExchange:
		return result{}, &os.LinkError{Op: string(req.Op), Old: string(req.Path), New: string(req.To), Err: err}
	}
	return result{}, &fs.PathError{Op: string(req.Op), Path: string(req.Path), Err: err}
}

// deliver tries a request on one connection after another, as long as that is safe.
func (d *Door) deliver(ctx context.Context, req request) (result, error) {
	if len(req.Path) > maxPath || len(req.To) > maxPath {
		return result{}, syscall.ENAMETOOLONG
	}
	for {
		conn, err := d.filesConn(ctx)
		if err != nil {
			return result{}, err
		}
		stop := interruptOn(ctx, conn)
		var r result
		err = writeMessage(conn, req, nil)
		sent := err == nil
		if sent {
			r, err = readResult(conn, string(req.Path))
		}
		interrupted := !stop()
		if err == nil && !interrupted {
			d.putIdle(conn)
		} else {
			conn.Close()
		}
		switch {
		case err == nil, errors.Is(err, errProtocol), errors.Is(err, errTooManyEntries), errors.Is(err, syscall.EMFILE):
			return r, err
		case ctx.Err() != nil:
			return result{}, context.Cause(ctx)
		case sent && !req.Op.repeatable():
			return result{}, ErrInterrupted
		}
	}
}

func (d *Door) filesConn(ctx context.Context) (*net.UnixConn, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	select {
	case conn := <-d.idle:
		return conn, nil
	default:
		return d.knock(ctx, kindFiles)
	}
}

func (d *Door) putIdle(conn *net.UnixConn) {
	select {
	case d.idle <- conn:
	default:
		conn.Close()
	}
}

var errTooManyEntries = fmt.Errorf("the folder has more than the limit of %d entries", MaxEntries)

func readResult(conn *net.UnixConn, name string) (result, error) {
	var r result
	for {
		version, file, err := receive(conn, name)
		if err != nil {
			return result{}, err
		}
		var a answer
		if err := readMessage(conn, version, maxAnswer, &a); err != nil {
			if file != nil {
				file.Close()
			}
			return result{}, err
		}
		r.file, r.versions, r.refusal = file, a.Versions, a.Error
		r.entries = append(r.entries, a.Entries...)
		if len(r.entries) > MaxEntries {
			return result{}, errTooManyEntries
		}
		if !a.More {
			return r, nil
		}
	}
}
