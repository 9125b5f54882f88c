// Package hdfstest is a WebHDFS server in memory, for tests that need a whole tree
// and faults. It is its own DataNode, and checks no rights.
package hdfstest

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// A Server answers as an active NameNode. The zero value is empty.
type Server struct {
	mu     sync.Mutex
	inodes map[string]*inode // by path
	lastID uint64
}

type inode struct {
	id     uint64
	folder bool
	data   []byte
}

type object = map[string]any

func (n *inode) status(name string) object {
	kind := "FILE"
	if n.folder {
		kind = "DIRECTORY"
	}
	return object{"pathSuffix": name, "type": kind, "length": len(n.data), "fileId": n.id, "permission": "755"}
}

// Exception answers with the named Java exception.
func Exception(w http.ResponseWriter, name string) {
	w.WriteHeader(http.StatusForbidden)
	answer(w, object{"RemoteException": object{"exception": name, "message": "as the test wants"}})
}

func answer(w http.ResponseWriter, body object) {
	_ = json.NewEncoder(w).Encode(body) // A client that has left needs no answer.
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	op := query.Get("op")
	if (op == "OPEN" || op == "CREATE") && !query.Has("datanode") {
		http.Redirect(w, r, r.URL.RequestURI()+"&datanode=true", http.StatusTemporaryRedirect)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		Exception(w, "IOException")
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inodes == nil {
		s.inodes = map[string]*inode{"/": {folder: true}}
	}
	name := path.Clean(strings.TrimPrefix(r.URL.Path, "/webhdfs/v1"))
	if exception := s.serve(w, name, query, body); exception != "" {
		Exception(w, exception)
	}
}

func (s *Server) serve(w http.ResponseWriter, name string, query url.Values, body []byte) (exception string) {
	found := s.inodes[name]
	switch op := query.Get("op"); {
	case op == "MKDIRS":
		s.mkdirs(name)
		answer(w, object{"boolean": true})
	case op == "CREATE" && found != nil && query.Get("overwrite") != "true":
		return "FileAlreadyExistsException"
	case op == "CREATE":
		s.mkdirs(path.Dir(name))
		s.add(name, &inode{data: body})
		w.WriteHeader(http.StatusCreated)
	case op == "DELETE":
		maps.DeleteFunc(s.inodes, func(other string, _ *inode) bool { return within(other, name) })
		answer(w, object{"boolean": found != nil})
	case found == nil:
		return "FileNotFoundException"
	case op == "GETFILESTATUS":
		answer(w, object{"FileStatus": found.status("")})
	case op == "LISTSTATUS_BATCH":
		listing := object{"FileStatuses": object{"FileStatus": s.list(name)}}
		answer(w, object{"DirectoryListing": object{"partialListing": listing, "remainingEntries": 0}})
	case op == "GETFILEBLOCKLOCATIONS":
		answer(w, object{"BlockLocations": object{"BlockLocation": []object{}}})
	case op == "OPEN":
		offset, _ := strconv.Atoi(query.Get("offset"))
		length, _ := strconv.Atoi(query.Get("length"))
		rest := found.data[min(offset, len(found.data)):]
		_, _ = w.Write(rest[:min(length, len(rest))])
	case op == "RENAME":
		return s.rename(name, query.Get("destination"))
	default:
		return "UnsupportedOperationException"
	}
	return ""
}

func within(name, root string) bool { return name == root || strings.HasPrefix(name, root+"/") }

func (s *Server) add(name string, n *inode) {
	s.lastID++
	n.id = s.lastID
	s.inodes[name] = n
}

func (s *Server) mkdirs(name string) {
	for ; s.inodes[name] == nil; name = path.Dir(name) {
		s.add(name, &inode{folder: true})
	}
}

func (s *Server) list(dir string) []object {
	statuses := []object{}
	for _, name := range slices.Sorted(maps.Keys(s.inodes)) {
		if name != dir && path.Dir(name) == dir {
			statuses = append(statuses, s.inodes[name].status(path.Base(name)))
		}
	}
	return statuses
}

func (s *Server) rename(from, to string) (exception string) {
	switch {
	case s.inodes[to] != nil:
		return "FileAlreadyExistsException"
	case s.inodes[path.Dir(to)] == nil:
		return "FileNotFoundException"
	}
	for name, n := range maps.Clone(s.inodes) {
		if within(name, from) {
			delete(s.inodes, name)
			s.inodes[to+name[len(from):]] = n
		}
	}
	return ""
}
