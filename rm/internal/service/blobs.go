package service

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/rm/internal/blob"
	"github.com/bobbin-run/bobbin/rm/internal/core"
	"github.com/bobbin-run/bobbin/rm/internal/registry"
)

// uploads keeps track of blobs on their way in.
type uploads struct {
	// collecting is held for writing while unused blobs are removed, and for
	// reading while a blob that exists is being put to use.
	collecting sync.RWMutex

	mu       sync.Mutex
	reserved map[string]int64 // bytes, by user
	arriving map[string]int   // uploads, by digest
}

func errNoSuchBlob(digest string) error {
	return rpc.Errorf(connect.CodeNotFound, "there is no blob %.64q that you may read; upload it first", digest)
}

// touchBlob marks a blob as used. Its error says whether the blob is missing or the store is out
// of reach.
func (s *Service) touchBlob(digest string) error {
	switch err := s.config.Blobs.Touch(digest, time.Now()); {
	case errors.Is(err, fs.ErrNotExist):
		return errNoSuchBlob(digest)
	case err != nil:
		return rpc.Errorf(connect.CodeInternal, "the ResourceManager could not reach the blob: %w", err)
	}
	return nil
}

// putBlob reads the bytes even if the blob is already there. Sending them is how a user proves the
// right to it, and skipping them would reveal what others have stored.
func (s *Service) putBlob(w http.ResponseWriter, r *http.Request) error {
	who, digest := callerOf(r.Context()), r.PathValue("digest")
	user, err := s.quotaOwner(r.Context(), who)
	if err := cmp.Or(err, s.checkUploadSize(r.ContentLength), invalid(ids.CheckDigest(digest))); err != nil {
		return err
	}
	if err := s.storeBlob(r.Context(), user, digest, r.ContentLength, r.Body); err != nil {
		return err
	}
	if who.user == nil {
		add := func(c *core.Core) error { return c.AddBlob(who.token.Container, digest) }
		if err := s.loop.do(r.Context(), add); err != nil {
			return err
		}
	}
	w.WriteHeader(http.StatusCreated)
	return nil
}

// postBlob is putBlob for a browser, which cannot take the digest of a file that is larger than its memory.
func (s *Service) postBlob(w http.ResponseWriter, r *http.Request) error {
	ctx, user := r.Context(), callerOf(r.Context()).user
	if user == nil {
		return rpc.Errorf(connect.CodePermissionDenied, "a container must name the digest of its upload")
	}
	if err := s.checkUploadSize(r.ContentLength); err != nil {
		return err
	}
	done, err := s.admitBlob(ctx, user.Name, "", r.ContentLength)
	if err != nil {
		return err
	}
	done = sync.OnceFunc(done)
	defer done()
	spool, err := os.CreateTemp(s.config.TempDir, "upload-")
	if err != nil {
		return err
	}
	defer spool.Close()
	if err := os.Remove(spool.Name()); err != nil {
		return err
	}
	if _, err := io.CopyN(spool, r.Body, r.ContentLength); err != nil {
		return err
	}
	done()
	digest, err := callersBlobs{s, ctx}.Put(io.NewSectionReader(spool, 0, r.ContentLength))
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/plain")
	w.WriteHeader(http.StatusCreated)
	_, _ = io.WriteString(w, digest) // The caller has gone if this fails.
	return nil
}

func (s *Service) checkUploadSize(size int64) error {
	switch {
	case size < 0:
		return invalid(errors.New("an upload needs a Content-Length"))
	case resource.Bytes(size) > s.config.MaxBlob:
		return rpc.Errorf(connect.CodeResourceExhausted, "the blob is %v, and the limit is %v (limits.blob)",
			resource.Bytes(size), s.config.MaxBlob)
	}
	return nil
}

// admitBlob finds room for an upload, in its user's quota and on the disk. Call done once it is stored, or is not.
func (s *Service) admitBlob(ctx context.Context, user, digest string, size int64) (done func(), err error) {
	done, err = s.reserve(user, digest, size)
	if err != nil && s.limits.mayCollect(user) { // over quota: remove the user's unused blobs, and try again
		if failure := s.collect(ctx, user, freshUpload); failure == nil {
			done, err = s.reserve(user, digest, size)
		}
	}
	if err != nil {
		return nil, err
	}
	if err := s.makeRoom(ctx, user, resource.Bytes(registry.Charge(size))); err != nil {
		done()
		return nil, err
	}
	return done, nil
}

func (s *Service) storeBlob(ctx context.Context, user, digest string, size int64, content io.Reader) error {
	done, err := s.admitBlob(ctx, user, digest, size)
	if err != nil {
		return err
	}
	defer done()
	switch err := s.config.Blobs.Put(digest, content); {
	case errors.Is(err, blob.ErrMismatch):
		return invalid(err)
	case connect.CodeOf(err) != connect.CodeUnknown:
		return err
	case err != nil:
		return rpc.Errorf(connect.CodeInternal, "the ResourceManager could not store the blob: %w", err)
	}
	return s.registry.AddUpload(user, digest, size, time.Now())
}

// Lend gives a user a blob that stays in a file outside the store.
func (s *Service) Lend(user, path, digest string) error {
	s.uploads.collecting.RLock()
	defer s.uploads.collecting.RUnlock()
	size, err := s.config.Blobs.Link(digest, path)
	if err != nil {
		return err
	}
	return s.registry.AddUpload(user, digest, size, time.Now())
}

// quotaOwner names the user against whose quota an upload counts. For a container,
// that is the owner of its application.
func (s *Service) quotaOwner(ctx context.Context, who *caller) (string, error) {
	if who.user != nil {
		return who.user.Name, nil
	}
	return who.token.User, s.loop.do(ctx, func(c *core.Core) error { return c.MayAddBlob(who.token.Container) })
}

// reserve counts an upload against its user's quota while it arrives.
func (s *Service) reserve(user, digest string, size int64) (done func(), err error) {
	u, charge := &s.uploads, registry.Charge(size)
	u.collecting.RLock()
	defer u.collecting.RUnlock()
	u.mu.Lock()
	defer u.mu.Unlock()
	stored := resource.Bytes(s.registry.StoredBytes(user) + u.reserved[user])
	if s.registry.Uploaded(user, digest) {
		stored -= resource.Bytes(charge)
	}
	if stored+resource.Bytes(charge) > s.config.StoragePerUser {
		return nil, rpc.Errorf(connect.CodeResourceExhausted,
			"%s stores %v, and %v more would pass the quota of %v (limits.storage_per_user); free some with: bobbin bundle rm",
			user, stored, resource.Bytes(charge), s.config.StoragePerUser)
	}
	if u.reserved == nil {
		u.reserved, u.arriving = map[string]int64{}, map[string]int{}
	}
	u.reserved[user] += charge
	u.arriving[digest]++
	return func() {
		u.collecting.RLock()
		defer u.collecting.RUnlock()
		u.mu.Lock()
		defer u.mu.Unlock()
		u.reserved[user] -= charge
		u.arriving[digest]--
		if u.arriving[digest] == 0 {
			delete(u.arriving, digest)
		}
	}, nil
}

// getBlob also answers HEAD, which clients ask before they upload.
func (s *Service) getBlob(w http.ResponseWriter, r *http.Request) error {
	digest := r.PathValue("digest")
	if ok, err := s.mayRead(r.Context(), digest, r.URL.Query().Get("application")); err != nil {
		return err
	} else if !ok {
		return errNoSuchBlob(digest)
	}
	if err := s.touchBlob(digest); err != nil {
		return err
	}
	f, err := s.config.Blobs.Get(digest)
	if err != nil {
		return rpc.Errorf(connect.CodeInternal, "the ResourceManager could not read the blob: %w", err)
	}
	defer f.Close()
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	http.ServeContent(w, r, "", time.Time{}, f)
	return nil
}

// mayRead lets a container read its application's blobs, and a user their own
// or those of an application that they name and may view.
func (s *Service) mayRead(ctx context.Context, digest, application string) (bool, error) {
	who := callerOf(ctx)
	if who.user != nil && application == "" {
		return s.registry.MayRead(who.user, digest), nil
	}
	return query(ctx, s.loop, func(c *core.Core) (bool, error) {
		if who.user != nil {
			app, err := s.viewable(c, who.user, application)
			return err == nil && slices.Contains(app.Submission().Blobs, digest), err
		}
		app, err := c.Application(who.token.Container.Application.String())
		return err == nil && !app.Over(who.token.Container) && slices.Contains(app.Submission().Blobs, digest), nil
	})
}

// freshUpload is how long a new blob is safe from being removed to make room for its owner's next
// upload. A submission that needs both may be on its way.
const freshUpload = time.Minute

func (s *Service) collectBlobs(ctx context.Context) {
	for sleep(ctx, min(s.config.UnusedBlob/2, time.Hour)) {
		if err := s.collect(ctx, "", s.config.UnusedBlob); err != nil && ctx.Err() == nil {
			s.config.Log.Warn("could not remove unused blobs", "error", err)
		}
	}
}

// collect removes the blobs of a user, or of all, that are no bundle, belong to
// no live application, and have not been used for the given time.
func (s *Service) collect(ctx context.Context, owner string, idle time.Duration) error {
	return s.dropBlobs(ctx, owner != "", func(user, digest string) bool {
		return (owner == "" || owner == user) && time.Since(s.config.Blobs.LastUse(digest)) > idle
	})
}

// dropBlobs removes the chosen uploads, except bundles and the blobs of live applications. With
// keepResults it also keeps outputs that wait to be fetched.
func (s *Service) dropBlobs(ctx context.Context, keepResults bool, chosen func(user, digest string) bool) error {
	s.uploads.collecting.Lock()
	defer s.uploads.collecting.Unlock()
	needed := map[string]bool{}
	for digest := range s.uploads.arriving {
		needed[digest] = true
	}
	err := s.loop.do(ctx, func(c *core.Core) error {
		for app := range c.Applications(ids.Application{}) {
			var digests []string
			if !app.Ended() {
				digests = app.Submission().Blobs
			} else if keepResults && app.HasResult() {
				digests = app.AddedBlobs()
			}
			for _, digest := range digests {
				needed[digest] = true
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	unused := func(user, digest string) bool { return !needed[digest] && chosen(user, digest) }
	owned, err := s.registry.DropUploads(unused)
	if err != nil {
		return err
	}
	return s.config.Blobs.Sweep(time.Now(), func(digest string) bool { return owned[digest] || needed[digest] })
}
