package service

import (
	"context"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/evict"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/rm/internal/blob"
	"github.com/bobbin-run/bobbin/rm/internal/registry"
)

// makeRoom frees room on the blobs' disk for an upload that is already reserved, at the cost of the
// users who store the most. If that is not enough, it refuses the uploads of those users.
func (s *Service) makeRoom(ctx context.Context, user string, size resource.Bytes) error {
	disk, err := s.blobDisk(size)
	if err == nil && disk.Lacks(size) > 0 && s.limits.mayCollect(user) {
		if err = s.evictBlobs(ctx, disk.Lacks(size), evict.Item{User: user, Size: size}); err == nil {
			disk, err = s.blobDisk(size)
		}
	}
	if err != nil {
		return rpc.Errorf(connect.CodeInternal, "the ResourceManager could not make room for the blob: %w", err)
	}
	if disk.Lacks(size) == 0 {
		return nil
	}
	stored := map[string]resource.Bytes{}
	for _, upload := range s.registry.Uploads() {
		stored[upload.User] += upload.Size
	}
	if disk.Admits(user, size, stored) {
		return nil
	}
	return rpc.Errorf(connect.CodeResourceExhausted,
		"the ResourceManager's disk is too full for %v more from %s, who stores %v; "+
			"free some with `bobbin bundle rm`, or ask the operator for a larger disk", size, user, stored[user])
}

// blobDisk measures the disk as if the uploads in progress, other than the caller's own, had arrived.
func (s *Service) blobDisk(own resource.Bytes) (blob.Disk, error) {
	disk, err := s.config.Blobs.Disk()
	s.uploads.mu.Lock()
	defer s.uploads.mu.Unlock()
	for _, reserved := range s.uploads.reserved {
		disk.Free -= resource.Bytes(reserved)
	}
	disk.Free += own
	return disk, err
}

// evictBlobs tries to free so much by removing unused blobs, those that have been idle longest first.
// The arriving upload counts against its user, so a large one cannot displace the blobs of light users.
func (s *Service) evictBlobs(ctx context.Context, amount resource.Bytes, arriving evict.Item) error {
	blobs, fresh := s.config.Blobs, time.Now().Add(-freshUpload)
	if blobs.Remote() {
		return blobs.DropCopies(fresh)
	}
	// The first pass drops nothing. It learns which uploads could be dropped.
	type key struct{ user, digest string }
	lastUse, chosen := map[key]time.Time{}, map[key]bool{}
	err := s.dropBlobs(ctx, true, func(user, digest string) bool {
		lastUse[key{user, digest}] = blobs.LastUse(digest)
		return false
	})
	if err != nil {
		return err
	}
	uploads := s.registry.Uploads()
	slices.SortFunc(uploads, func(a, b registry.Upload) int {
		return lastUse[key{a.User, a.Digest}].Compare(lastUse[key{b.User, b.Digest}])
	})
	items, total := []evict.Item{arriving}, arriving.Size
	for _, upload := range uploads {
		item, k := evict.Item{User: upload.User, Size: upload.Size}, key{upload.User, upload.Digest}
		if used, droppable := lastUse[k]; droppable && used.Before(fresh) {
			item.Remove = func() bool {
				chosen[k] = true
				return true
			}
		}
		items, total = append(items, item), total+item.Size
	}
	evict.Trim(items, total-amount)
	return s.dropBlobs(ctx, true, func(user, digest string) bool {
		return chosen[key{user, digest}] && blobs.LastUse(digest).Before(fresh)
	})
}
