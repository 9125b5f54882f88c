package registry

import (
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/resource"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

// minCharge is what even an empty blob counts against a quota, so that the
// quota bounds their number too.
const minCharge = 64 << 10

// Charge is what a blob of the given size counts against a quota.
func Charge(size int64) int64 { return max(size, minCharge) }

// AddUpload notes that a user has sent a blob's bytes.
func (r *Registry) AddUpload(user, digest string, size int64, now time.Time) error {
	defer r.writeForTenant()()
	if err := r.checkActive(user); err != nil {
		return err
	}
	return r.uploads.put(user+"/"+digest, &state.Upload{SizeBytes: size, Uploaded: timestamppb.New(now)})
}

// Uploaded reports whether a user has sent a blob's bytes.
func (r *Registry) Uploaded(user, digest string) bool { return r.uploads.get(user+"/"+digest) != nil }

// MayRead reports whether a user has uploaded a blob, or it is a bundle that they may run.
func (r *Registry) MayRead(user *pb.User, digest string) bool {
	if r.Uploaded(user.Name, digest) {
		return true
	}
	for _, bundle := range r.Bundles(user) {
		if bundle.Digest == digest {
			return true
		}
	}
	return false
}

// StoredBytes is what counts against a user's quota.
func (r *Registry) StoredBytes(user string) (total int64) {
	r.uploads.mu.RLock()
	defer r.uploads.mu.RUnlock()
	for key, upload := range r.uploads.rows {
		if owner, _, _ := strings.Cut(key, "/"); owner == user {
			total += Charge(upload.SizeBytes)
		}
	}
	return total
}

// An Upload is a blob that a user has sent, with what it counts against their quota.
type Upload struct {
	User, Digest string
	Size         resource.Bytes
}

// Uploads returns those of all users, in no order.
func (r *Registry) Uploads() (uploads []Upload) {
	for key, upload := range r.uploads.all() {
		user, digest, _ := strings.Cut(key, "/")
		uploads = append(uploads, Upload{user, digest, resource.Bytes(Charge(upload.SizeBytes))})
	}
	return uploads
}

// DropUploads forgets each upload that is not one of its owner's bundles and
// that unused agrees to. It returns the digests that still have an owner.
func (r *Registry) DropUploads(unused func(user, digest string) bool) (map[string]bool, error) {
	defer r.writeForTenant()()
	named := map[string]bool{}
	for _, history := range r.bundles.all() {
		for _, bundle := range history.Versions {
			named[bundle.Owner+"/"+bundle.Digest] = true
		}
	}
	var drop []string
	owned := map[string]bool{}
	for key := range r.uploads.all() {
		user, digest, _ := strings.Cut(key, "/")
		if !named[key] && unused(user, digest) {
			drop = append(drop, key)
		} else {
			owned[digest] = true
		}
	}
	return owned, r.uploads.remove(drop...)
}
