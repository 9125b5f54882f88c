package s3

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/remote"
)

// recordFormat is the version of an upload's record in the staging folder.
const recordFormat = 1

// Publisher returns a publisher that needs no rename, which S3 lacks. An attempt
// uploads each file to its final key and leaves the upload pending, with a
// record of it in the staging folder. The commit completes the chosen uploads,
// which copies no data, and writes the success marker last.
func (f FS) Publisher() storage.Publisher { return &publisher{FS: f} }

type publisher struct {
	FS
	finished sync.Map // the path of a record -> its *upload, once that is whole and so changes no more
}

func (p *publisher) ListPrefix(dir, prefix string) (all []storage.Entry, err error) {
	bucket, folder := split(dir)
	query := url.Values{"list-type": {"2"}, "prefix": {folder + prefix}, "delimiter": {"/"}, "encoding-type": {"url"}}
	for page, err := range pages[objectPage](p.FS, bucket, query) {
		if err != nil {
			return nil, remote.Fail("list", storage.Join(dir, prefix+"*"), err)
		}
		found, err := page.below(folder)
		if err != nil {
			return nil, remote.Fail("list", dir, err)
		}
		all = append(all, found...)
	}
	return slices.DeleteFunc(all, func(e storage.Entry) bool { return !strings.HasPrefix(e.Name, prefix) }), nil
}

func (p *publisher) Stage(t storage.Target, attempt, name string) (storage.Writer, error) {
	path := storage.Join(t.Path, name)
	u, err := p.begin(path)
	if err != nil {
		return nil, remote.Fail("create", path, err)
	}
	save := func(u *upload) error {
		record, err := json.Marshal(u)
		if err != nil {
			return err
		}
		return storage.WriteFile(p.FS, t.StagedPath(attempt, name), record)
	}
	w := &writer{fs: p.FS, path: path, upload: u, finish: save}
	// Before any data, so that the master can abort the upload if this process dies.
	if err := save(u); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

// load returns the upload of a part, or nil if its record is gone.
func (p *publisher) load(t storage.Target, part storage.Part) (*upload, error) {
	record := t.StagedPath(part.Attempt, part.Name)
	if u, known := p.finished.Load(record); known {
		return u.(*upload), nil
	}
	u := &upload{path: storage.Join(t.Path, part.Name)}
	if found, err := storage.ReadJSON(p.FS, record, u); !found {
		return nil, err
	}
	if u.Format != recordFormat {
		return nil, fmt.Errorf("%s has format %d, and this bobbin reads format %d", record, u.Format, recordFormat)
	}
	if u.Whole {
		p.finished.Store(record, u)
	}
	return u, nil
}

// eachUpload calls do, several at a time, for every part that has a record.
func (p *publisher) eachUpload(t storage.Target, parts []storage.Part, do func(storage.Part, *upload) error) error {
	return storage.Each(parts, func(part storage.Part) error {
		u, err := p.load(t, part)
		if u == nil {
			return err
		}
		return do(part, u)
	})
}

// keep returns the parts that have a record and pass the test, with the sizes of their uploads.
func (p *publisher) keep(t storage.Target, parts []storage.Part, test func(*upload) (bool, error)) (kept []storage.Part, err error) {
	var mu sync.Mutex
	err = p.eachUpload(t, parts, func(part storage.Part, u *upload) error {
		passed, err := test(u)
		if passed {
			mu.Lock()
			defer mu.Unlock()
			part.Size = u.Size
			kept = append(kept, part)
		}
		return err
	})
	return kept, err
}

// Staged leaves out an upload that is unfinished, or that S3 no longer has.
func (p *publisher) Staged(t storage.Target) ([]storage.Part, error) {
	records, err := t.ListStaged(p)
	if err != nil {
		return nil, err
	}
	return p.keep(t, records, func(u *upload) (bool, error) {
		if !u.Whole {
			return false, nil
		}
		return p.survives(u)
	})
}

// survives reports whether an upload is pending or completed. A bucket's lifecycle rule may have aborted it.
func (p *publisher) survives(u *upload) (bool, error) {
	_, err := p.do(call{method: http.MethodGet, path: u.path, query: url.Values{"uploadId": {u.ID}, "max-parts": {"1"}}}, nil)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return p.completed(u)
	case err == nil, remote.Lasting(err): // A job needs no right to ask this.
		return true, nil
	}
	return false, remote.Fail("look for the upload of", u.path, err)
}

// Prepare notes the objects of the old output. Only those will be removed, however long the commit takes.
func (p *publisher) Prepare(t storage.Target, m *storage.Manifest) error {
	if !t.Overwrite {
		return nil
	}
	objects, err := p.Walk(t.Path)
	replaced := map[string]bool{storage.SuccessMarker: true}
	for _, part := range m.Parts {
		replaced[part.Name] = true
	}
	for _, object := range objects {
		// Such an object only shows a folder, and some servers would remove the folder with it.
		if strings.HasSuffix("/"+object.Name, "/") && object.Size == 0 {
			continue
		}
		m.Replaces = true
		if !replaced[object.Name] {
			m.Old = append(m.Old, object.Name)
		}
	}
	return err
}

func (p *publisher) Publish(t storage.Target, m storage.Manifest) error {
	if m.Replaces {
		if err := p.Remove(t.Marker()); err != nil {
			return err
		}
	}
	completed, err := p.keep(t, m.Parts, func(u *upload) (bool, error) {
		err := p.complete(u, m.Replaces)
		if errors.Is(err, fs.ErrExist) {
			return false, t.Taken()
		}
		return err == nil, remote.Fail("complete", u.path, err)
	})
	if err != nil {
		return err
	}
	if err := storage.CheckParts(m.Parts, completed); err != nil {
		return err
	}
	if err := storage.Each(m.Old, func(name string) error { return p.Remove(storage.Join(t.Path, name)) }); err != nil {
		return err
	}
	return storage.WriteFile(p.FS, t.Marker(), nil)
}

// Undo removes the objects that this commit has made, and no one else's.
func (p *publisher) Undo(t storage.Target, m storage.Manifest) error {
	if m.Replaces {
		if untouched, err := storage.Exists(p, t.Marker()); untouched || err != nil {
			return err
		}
		return storage.ErrIrreversible
	}
	made, err := p.keep(t, m.Parts, p.completed)
	if err != nil || len(made) == 0 {
		return err
	}
	// An earlier pass may have got as far as the marker.
	if err := p.Remove(t.Marker()); err != nil {
		return err
	}
	return storage.Each(made, func(part storage.Part) error { return p.Remove(storage.Join(t.Path, part.Name)) })
}

// Discard aborts every upload. For those that were completed, that does nothing.
func (p *publisher) Discard(t storage.Target) error {
	records, err := t.ListStaged(p)
	if err != nil {
		return err
	}
	return p.eachUpload(t, records, func(_ storage.Part, u *upload) error { return p.abort(u) })
}
