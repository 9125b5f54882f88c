package hdfs

import (
	"io/fs"
	"maps"
	"net/http"
	"slices"

	"github.com/bobbin-run/bobbin/internal/storage/remote"
)

// An operation is what an [FS] asks of WebHDFS.
type operation struct {
	method     string
	access     remote.Access
	parameters []string
	redirected bool        // to a DataNode
	creates    fs.FileMode // the most open mode of the file or folder that it makes, if any
}

var operations = map[string]operation{
	"GETFILESTATUS":         {method: http.MethodGet},
	"GETFILEBLOCKLOCATIONS": {method: http.MethodGet},
	"GET_BLOCK_LOCATIONS":   {method: http.MethodGet},
	"LISTSTATUS_BATCH":      {method: http.MethodGet, parameters: []string{"startafter"}},
	"LISTSTATUS":            {method: http.MethodGet},
	"OPEN":                  {method: http.MethodGet, parameters: []string{"offset", "length"}, redirected: true},

	"CREATE": {method: http.MethodPut, access: remote.Write, parameters: []string{"overwrite"}, redirected: true, creates: 0o666},
	"MKDIRS": {method: http.MethodPut, access: remote.Write, creates: 0o777},
	"RENAME": {method: http.MethodPut, access: remote.Write, parameters: []string{"destination", "renameoptions"}},
	"DELETE": {method: http.MethodDelete, access: remote.Write, parameters: []string{"recursive"}},
}

// Needs returns the access that a request takes. It refuses any that an [FS]
// would not make, since a parameter can change whom HDFS takes the caller for.
func Needs(r *http.Request, path string) ([]remote.Need, error) {
	query := r.URL.Query()
	op := operations[query.Get("op")]
	for _, name := range slices.Sorted(maps.Keys(query)) {
		known := name == "op" || slices.Contains(op.parameters, name)
		if !known || len(query[name]) > 1 {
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
