package s3

import (
	"crypto/sha256"
	"encoding/xml"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/remote"
)

// maxEmptyPages ends a listing that goes on for ever without finding anything.
const maxEmptyPages = 10_000

// A page is one answer to a listing of any kind.
type page interface {
	// entries counts what is on it.
	entries() int
	// next returns the parameters that ask for the following page, if there is one.
	next() (cursor url.Values, truncated bool)
}

// pages yields the pages of a listing that are not empty. An empty page is not the
// end: S3 sends one after it has passed over many deleted keys, and says that there is more.
func pages[P page](f FS, bucket string, query url.Values) iter.Seq2[P, error] {
	return func(yield func(P, error) bool) {
		var none P
		query := maps.Clone(query)
		seen := map[[sha256.Size]byte]bool{} // the cursors so far
		for entries, empty := 0, 0; ; {
			var p P
			if _, err := f.do(call{method: http.MethodGet, path: bucket, query: query}, &p); err != nil {
				yield(none, err)
				return
			}
			entries += p.entries()
			cursor, truncated := p.next()
			digest := sha256.Sum256([]byte(cursor.Encode()))
			switch {
			case entries > storage.MaxEntries:
				yield(none, fmt.Errorf("the folder has more than the limit of %d entries", storage.MaxEntries))
				return
			case p.entries() == 0:
				empty++
			case !yield(p, nil):
				return
			}
			switch {
			case !truncated:
				return
			case seen[digest] || isBlank(cursor):
				yield(none, errors.New("the server cut the listing short and gave no way to go on"))
				return
			case empty > maxEmptyPages:
				yield(none, fmt.Errorf("the server sent more than the limit of %d empty pages", maxEmptyPages))
				return
			}
			seen[digest] = true
			maps.Copy(query, cursor)
		}
	}
}

func isBlank(cursor url.Values) bool {
	for name := range cursor {
		if cursor.Get(name) != "" {
			return false
		}
	}
	return true
}

// An objectPage is an answer to ListObjectsV2.
type objectPage struct {
	XMLName               xml.Name `xml:"ListBucketResult"` // so that a proxy's page is not an empty folder
	EncodingType          string
	IsTruncated           bool
	NextContinuationToken string
	Contents              []struct {
		Key, ETag string
		Size      int64
	}
	CommonPrefixes []struct{ Prefix string }
}

func (p objectPage) entries() int { return len(p.Contents) + len(p.CommonPrefixes) }

func (p objectPage) next() (url.Values, bool) {
	return url.Values{"continuation-token": {p.NextContinuationToken}}, p.IsTruncated
}

// below returns the page's objects and folders, each named by what follows prefix in its key.
func (p objectPage) below(prefix string) ([]storage.Entry, error) {
	var found []storage.Entry
	for _, object := range p.Contents {
		if object.Size < 0 {
			return nil, fmt.Errorf("the server listed %.200q with a size of %d", object.Key, object.Size)
		}
		found = append(found, storage.Entry{Name: object.Key, Size: object.Size, Version: versionOf(object.Size, object.ETag)})
	}
	for _, folder := range p.CommonPrefixes {
		found = append(found, storage.Entry{Name: folder.Prefix, Mode: fs.ModeDir})
	}
	for i, entry := range found {
		key, err := entry.Name, error(nil)
		if p.EncodingType == "url" {
			key, err = url.QueryUnescape(key)
		}
		name, inFolder := strings.CutPrefix(key, prefix)
		if entry.Mode.IsDir() {
			inFolder = inFolder && name != "" // A walk would enter the same folder for ever.
			name = strings.TrimSuffix(name, "/")
		}
		if err != nil || !inFolder || len(key) > storage.MaxURL {
			return nil, fmt.Errorf("the server listed %.200q, which is no key in this folder", entry.Name)
		}
		found[i].Name = name
	}
	return found, nil
}

// split returns the URL of a folder's bucket, and the prefix of its keys.
func split(dir string) (bucket, prefix string) {
	scheme, rest, _ := strings.Cut(dir, "://")
	host, prefix, _ := strings.Cut(rest+"/", "/")
	return scheme + "://" + host, prefix
}

func (f FS) objectPages(dir string, query url.Values) iter.Seq2[objectPage, error] {
	bucket, prefix := split(dir)
	query.Set("list-type", "2")
	query.Set("prefix", prefix)
	query.Set("encoding-type", "url") // XML cannot hold every character of a key
	return pages[objectPage](f, bucket, query)
}

// hasEntries reports whether there is any object below dir.
func (f FS) hasEntries(dir string) (bool, error) {
	for _, err := range f.objectPages(dir, url.Values{"max-keys": {"1"}, "delimiter": {"/"}}) {
		return err == nil, err
	}
	return false, nil
}

func (f FS) list(dir string, query url.Values) (all []storage.Entry, err error) {
	_, prefix := split(dir)
	for p, err := range f.objectPages(dir, query) {
		if err != nil {
			return nil, remote.Fail("list", dir, err)
		}
		found, err := p.below(prefix)
		if err != nil {
			return nil, remote.Fail("list", dir, err)
		}
		all = append(all, found...)
	}
	return all, nil
}

// Walk returns every object below a folder, however deep, named by the rest of its key.
func (f FS) Walk(dir string) ([]storage.Entry, error) { return f.list(dir, url.Values{}) }

// List passes over the empty object that some tools make to show a folder.
func (f FS) List(path string) ([]storage.Entry, error) {
	objects, err := f.list(path, url.Values{"delimiter": {"/"}})
	if err == nil && len(objects) == 0 && !isBucket(path) {
		return nil, remote.Fail("list", path, fs.ErrNotExist)
	}
	showsFolder := func(e storage.Entry) bool { return e.Name == "" && e.Size == 0 && !e.Mode.IsDir() }
	return slices.DeleteFunc(objects, showsFolder), err
}
