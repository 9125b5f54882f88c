package s3

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/internal/storage/remote"
)

// operations are the requests about an object, by their method and the sorted names of their parameters.
var operations = map[string]remote.Access{
	"GET":                     remote.Read,
	"HEAD":                    remote.Read,
	"POST uploads":            remote.Upload,
	"PUT partNumber uploadId": remote.Upload,
	"GET max-parts uploadId":  remote.Upload,
	"DELETE uploadId":         remote.Upload,
	"POST uploadId":           remote.Write,
	"PUT":                     remote.Write,
	"DELETE":                  remote.Write,
}

// listParameters are those that a listing of objects may have.
var listParameters = []string{"list-type", "prefix", "delimiter", "max-keys", "encoding-type", "continuation-token"}

// Needs returns the access that a request takes. It refuses any that an [FS]
// would not make, since a parameter can turn a write into a change of rights.
func Needs(r *http.Request, path string) ([]remote.Need, error) {
	query := r.URL.Query()
	operation := r.Method
	for _, name := range slices.Sorted(maps.Keys(query)) {
		// A server may ignore an empty id, and then write or remove the object instead of an upload.
		emptyID := (name == "uploadId" || name == "partNumber") && query.Get(name) == ""
		if emptyID || len(query[name]) > 1 {
			return nil, remote.Refusef("the S3 parameter %.100q must have one value", name)
		}
		operation += " " + url.QueryEscape(name) // so that one name with a space does not pass for two
	}
	if r.Method == http.MethodGet && path == "" && listsObjects(query) {
		// A prefix that does not end in a slash matches neighbours too, and so takes the folder that holds them.
		prefix := "/" + query.Get("prefix")
		folder := prefix[:strings.LastIndexByte(prefix, '/')]
		// The prefix is checked as a path too, since a server may resolve a ".." at its end.
		return []remote.Need{{Path: folder, Access: remote.Read}, {Path: prefix, Access: remote.Read}}, nil
	}
	if access, known := operations[operation]; known && strings.Trim(path, "/") != "" {
		return []remote.Need{{Path: path, Access: access}}, nil
	}
	return nil, remote.Refusef("%.100q is not among the S3 requests that a container may make", operation)
}

// listsObjects reports whether query asks for the objects with a prefix, and nothing else.
func listsObjects(query url.Values) bool {
	for name := range query {
		if !slices.Contains(listParameters, name) {
			return false
		}
	}
	return query.Get("list-type") == "2" && query.Has("prefix")
}
