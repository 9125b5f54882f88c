package s3

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/remote"
)

// recordFormat is the version of the JSON that the staging folder holds.
const recordFormat = 1

// Output returns an output that needs no rename, which S3 lacks. An attempt
// uploads each file to its final key and leaves the upload pending, with a
// record of it in the staging folder. The commit completes the chosen uploads,
// which copies no data, and writes the success marker last.
func (f FS) Output(target storage.Target) storage.Output { return output{f, target} }

type output struct {
	fs FS
	storage.Target
}

// A decision is what the staging folder's marker holds.
type decision struct {
	Format   int
	Attempts map[string]bool
	Files    int // that those attempts wrote
}

func (o output) Create(attempt, name string) (storage.Writer, error) {
	record, err := o.StagedPath(attempt, name)
	if err != nil {
		return nil, err
	}
	path := storage.Join(o.Path, name)
	u, err := o.fs.begin(path)
	if err != nil {
		return nil, remote.Fail("create", path, err)
	}
	w := &writer{fs: o.fs, path: path, upload: u, finish: func(u *upload) error { return o.save(record, u) }}
	// Before any data, so that the master can abort the upload if this process dies.
	if err := o.save(record, u); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

func (o output) save(path string, record any) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return storage.WriteFile(o.fs, path, data)
}

func (o output) load(path string, record any) error {
	var data []byte
	err := remote.Retry(o.fs.ctx, func() error {
		response, err := o.fs.send(call{method: http.MethodGet, path: path})
		if err != nil {
			return err
		}
		defer response.Body.Close()
		data, err = remote.ReadAnswer(response.Body)
		return err
	})
	var version struct{ Format int }
	if err == nil {
		err = json.Unmarshal(data, &version)
	}
	if err == nil && version.Format != recordFormat {
		err = fmt.Errorf("the record has format %d, and this bobbin reads format %d", version.Format, recordFormat)
	}
	if err == nil {
		err = json.Unmarshal(data, record)
	}
	return remote.Fail("read", path, err)
}

// eachUpload calls do with the upload of every file.
func (o output) eachUpload(files []storage.Staged, do func(*upload) error) error {
	return each(files, func(file storage.Staged) error {
		u := &upload{path: storage.Join(o.Path, file.Name)}
		if err := o.load(file.Path, u); err != nil {
			return err
		}
		return do(u)
	})
}

func (o output) Begin() (done bool, err error) {
	if files, found, err := o.decided(); err != nil {
		return false, fmt.Errorf("prepare to write %s: %w", o.Path, err)
	} else if found {
		return true, o.publish(files)
	}
	if err := o.CheckFree(o.fs); err != nil {
		return false, err
	}
	if err = o.Clean(); err == nil {
		err = storage.WriteFile(o.fs, o.Claim(), nil)
	}
	if err != nil {
		return false, fmt.Errorf("prepare to write %s: %w", o.Path, err)
	}
	return false, nil
}

// decided returns the files that a master has begun to publish, if one has.
func (o output) decided() (files []storage.Staged, found bool, err error) {
	var d decision
	if err := o.load(o.Marker(), &d); err != nil {
		if errors.Is(err, fs.ErrNotExist) {
			return nil, false, nil
		}
		return nil, false, err
	}
	all, err := o.Staged(o.fs)
	for _, file := range all {
		if d.Attempts[file.Attempt] {
			files = append(files, file)
		}
	}
	if err == nil && len(files) != d.Files {
		err = fmt.Errorf("%s holds %d of the %d files that were to be committed", o.Staging, len(files), d.Files)
	}
	return files, true, err
}

func (o output) Commit(attempts []string) error {
	if err := o.CheckFree(o.fs); err != nil {
		return err
	}
	files, err := o.Chosen(o.fs, attempts)
	if err != nil {
		return fmt.Errorf("commit %s: %w", o.Path, err)
	}
	d := decision{Format: recordFormat, Attempts: map[string]bool{}, Files: len(files)}
	for _, attempt := range attempts {
		d.Attempts[attempt] = true
	}
	if err := o.save(o.Marker(), d); err != nil {
		return fmt.Errorf("commit %s: %w", o.Path, err)
	}
	return o.publish(files)
}

// publish can be repeated from any point.
func (o output) publish(files []storage.Staged) (err error) {
	success := storage.Join(o.Path, storage.SuccessMarker)
	if o.Overwrite {
		err = o.fs.Remove(success)
	}
	if err == nil {
		err = o.eachUpload(files, func(u *upload) error {
			if !u.Whole { // its attempt dropped it
				return nil
			}
			return remote.Fail("complete", u.path, o.fs.complete(u, o.Overwrite))
		})
	}
	if err == nil && o.Overwrite {
		err = o.removeOld(files)
	}
	if err == nil {
		err = storage.WriteFile(o.fs, success, nil)
	}
	switch {
	case err == nil:
		return nil
	case o.fs.ctx.Err() != nil: // The next master finishes it.
		return fmt.Errorf("commit %s: %w", o.Path, err)
	case o.Overwrite:
		return fmt.Errorf("commit %s, which may now mix old and new files and lack %s: %w", o.Path, storage.SuccessMarker, err)
	case errors.Is(err, fs.ErrExist):
		return errors.Join(o.Taken(), o.undo(files))
	}
	return errors.Join(fmt.Errorf("commit %s: %w", o.Path, err), o.undo(files))
}

// removeOld removes every object in the output that is none of files.
func (o output) removeOld(files []storage.Staged) error {
	staged := map[string]storage.Staged{}
	for _, file := range files {
		staged[file.Name] = file
	}
	objects, err := o.fs.Walk(o.Path)
	if err != nil {
		return err
	}
	return each(objects, func(object storage.Entry) error {
		var u upload
		if file, found := staged[object.Name]; found {
			if err := o.load(file.Path, &u); err != nil || u.Whole {
				return err
			}
		} else if strings.HasSuffix("/"+object.Name, "/") && object.Size == 0 {
			return nil // It only shows a folder, and some servers would remove the folder with it.
		}
		return o.fs.Remove(storage.Join(o.Path, object.Name))
	})
}

// undo removes the objects that this commit has made, and no one else's.
func (o output) undo(files []storage.Staged) error {
	err := o.fs.Remove(o.Marker())
	if err == nil {
		err = o.eachUpload(files, func(u *upload) error {
			if !o.fs.completed(u) {
				return nil
			}
			return o.fs.Remove(u.path)
		})
	}
	if err != nil {
		return fmt.Errorf("%s may be left incomplete, without %s: %w", o.Path, storage.SuccessMarker, err)
	}
	return nil
}

func (o output) Abort() error {
	if ok, err := o.Abandonable(o.fs); !ok {
		return err
	}
	return o.Clean()
}

// Clean aborts every upload. For those that were completed, that does nothing.
func (o output) Clean() error {
	files, err := o.Staged(o.fs)
	if err == nil {
		err = o.eachUpload(files, o.fs.abort)
	}
	if err != nil {
		return err
	}
	return o.fs.RemoveAll(o.Staging)
}
