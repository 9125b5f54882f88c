package door

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"net"
	"os"

	"github.com/bobbin-run/bobbin/internal/storage"
)

// Files is what the agent does for one container. Paths and names arrive as the
// container sent them, unchecked, and calls may overlap. The server closes the
// files that it gets, and passes on only regular ones.
type Files interface {
	Open(path string) (*os.File, error)
	// Create fails if the file exists.
	Create(path string) (*os.File, error)
	// Keep creates a file in the application's store.
	Keep(name string) (*os.File, error)
	Stat(path string) (fs.FileInfo, error)
	// ReadDir yields a folder's entries in any order, and stops at the first error.
	ReadDir(path string) iter.Seq2[fs.FileInfo, error]
	// Versions returns one for each name: the zero value for a file that Open would refuse.
	Versions(dir string, names []string) []storage.Version
	MkdirAll(path string) error
	// Rename fails if to exists.
	Rename(from, to string) error
	Exchange(a, b string) error
	Restrict(dir, like string) error
	RemoveAll(path string) error
	SyncDir(path string) error
}

// serveFiles answers requests until conn closes or breaks the protocol.
func serveFiles(conn *net.UnixConn, files Files) {
	for {
		var version [1]byte
		if _, err := conn.Read(version[:]); err != nil {
			return
		}
		var req request
		if err := readMessage(conn, version[0], maxRequest, &req); err != nil {
			_ = writeOutcome(conn, err) // The connection ends either way.
			return
		}
		if serveRequest(conn, files, req) != nil {
			return
		}
	}
}

// serveRequest returns an error only if the answer could not be sent.
func serveRequest(conn *net.UnixConn, files Files, req request) error {
	path := string(req.Path)
	switch req.Op {
	case opOpen:
		return writeFile(conn, files.Open, path)
	case opCreate:
		return writeFile(conn, files.Create, path)
	case opKeep:
		return writeFile(conn, files.Keep, path)
	case opStat:
		info, err := files.Stat(path)
		if err != nil {
			return writeOutcome(conn, err)
		}
		return writeMessage(conn, answer{Entries: []*entry{newEntry(info)}}, nil)
	case opReadDir:
		return writePages(conn, files.ReadDir(path))
	case opVersions:
		names := make([]string, len(req.Names))
		for i, name := range req.Names {
			names[i] = string(name)
		}
		return writeMessage(conn, answer{Versions: files.Versions(path, names)}, nil)
	case opMkdir:
		return writeOutcome(conn, files.MkdirAll(path))
	case opRename:
		return writeOutcome(conn, files.Rename(path, string(req.To)))
	case opExchange:
		return writeOutcome(conn, files.Exchange(path, string(req.To)))
	case opRestrict:
		return writeOutcome(conn, files.Restrict(path, string(req.To)))
	case opRemove:
		return writeOutcome(conn, files.RemoveAll(path))
	case opSync:
		return writeOutcome(conn, files.SyncDir(path))
	}
	return writeOutcome(conn, fmt.Errorf("this node does not know the operation %.40q", req.Op))
}

func writeOutcome(conn *net.UnixConn, err error) error {
	return writeMessage(conn, answer{Error: newRemoteError(err)}, nil)
}

func writeFile(conn *net.UnixConn, open func(string) (*os.File, error), path string) error {
	file, err := open(path)
	if err != nil {
		return writeOutcome(conn, err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return writeOutcome(conn, err)
	}
	// With a folder's descriptor, the container could open ".." and so reach any path.
	if !info.Mode().IsRegular() {
		return writeOutcome(conn, errors.New("not a regular file"))
	}
	return writeMessage(conn, answer{}, file)
}

func writePages(conn *net.UnixConn, entries iter.Seq2[fs.FileInfo, error]) error {
	var page []*entry
	for info, err := range entries {
		if err != nil {
			return writeOutcome(conn, err)
		}
		page = append(page, newEntry(info))
		if len(page) == pageSize {
			if err := writeMessage(conn, answer{Entries: page, More: true}, nil); err != nil {
				return err
			}
			page = page[:0]
		}
	}
	return writeMessage(conn, answer{Entries: page}, nil)
}
