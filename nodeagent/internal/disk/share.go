package disk

import (
	"fmt"
	"time"

	"github.com/bobbin-run/bobbin/internal/resource"
)

const (
	// MinInodes is how many inodes a healthy disk has left.
	MinInodes = 1000
	// spareInodes is how many are kept free for running containers.
	spareInodes = 4 * MinInodes
	// fillRate and createRate are the bytes and the files that a fast writer makes in a second.
	fillRate, createRate = 2 * resource.GiB, 200_000
	// maxCushion bounds the room that is kept free for running containers. It has only to
	// last until a heavier user's files are removed, so a large reservation that is
	// never used costs the others no more than this.
	maxCushion = resource.GiB
	// A user below these amounts never pays: that would free next to nothing, and
	// something other than containers must have filled the disk.
	smallSize  = 16 * resource.MiB
	smallFiles = 1000
)

// A Claim is something of one user's that the node can remove from a disk.
type Claim struct {
	User string
	Use
	// Running says that it is a container, and Reserved is the room that this was granted.
	Running  bool
	Reserved resource.Bytes
	// Stale says that its user may hold more than was measured.
	Stale bool
}

// A Pool is a disk that users share, at one moment.
type Pool struct {
	// Free and Inodes are as [Free] returns them.
	Free   resource.Bytes
	Inodes int64
	// Offered is the node's scratch disk, and MinFree what a healthy node has left.
	Offered, MinFree resource.Bytes
	Claims           []Claim
}

// Headroom is how much more may be written before someone has to pay. It is negative once someone has to.
func (p Pool) Headroom() resource.Bytes {
	var cushion resource.Bytes
	users := map[string]bool{}
	for _, claim := range p.Claims {
		if claim.Running {
			users[claim.User] = true
			cushion = min(cushion+max(claim.Reserved-claim.Size, 0), maxCushion)
		}
	}
	if len(users) > 1 {
		cushion += p.Offered / 10 // for neighbours that reserved nothing
	}
	return p.Free - p.MinFree - min(cushion, maxCushion)
}

// Short reports whether the disk is about to run out of space or of inodes.
func (p Pool) Short() bool { return p.Headroom() < 0 || p.shortOfInodes() }

func (p Pool) shortOfInodes() bool { return p.Inodes >= 0 && p.Inodes < spareInodes }

// Lasts is how long the disk is sure not to be short, up to limit, even under a fast writer.
func (p Pool) Lasts(limit time.Duration) time.Duration {
	seconds := min(float64(p.Headroom())/float64(fillRate), limit.Seconds())
	if p.Inodes >= 0 {
		seconds = min(seconds, float64(p.Inodes-spareInodes)/createRate)
	}
	return time.Duration(seconds * float64(time.Second))
}

// Victim returns the index of the claim to remove, or -1, and a sentence that says why. That is
// the largest claim of the user who holds the most beyond what their containers have reserved.
func (p Pool) Victim() (index int, why string) {
	if p.Headroom() < 0 {
		index, total := p.heaviest(func(c Claim) int64 { return int64(max(c.Size-c.Reserved, 0)) })
		if held := resource.Bytes(total); held > smallSize && p.isCertain(index, held) {
			return index, fmt.Sprintf("user %s holds the most of it, %v that is not reserved", p.Claims[index].User, held)
		}
	}
	if p.shortOfInodes() {
		index, total := p.heaviest(func(c Claim) int64 { return c.Files })
		if total > smallFiles && p.isCertain(index, 0) {
			return index, fmt.Sprintf("user %s holds the most of its inodes, with %d files", p.Claims[index].User, total)
		}
	}
	return -1, ""
}

// isCertain reports whether the user of a claim is to pay whatever the stale claims have grown to:
// none of those is another user's, or this user holds more than an equal share of the disk.
func (p Pool) isCertain(index int, held resource.Bytes) bool {
	users, othersStale := map[string]bool{}, false
	for _, claim := range p.Claims {
		users[claim.User] = true
		othersStale = othersStale || claim.Stale && claim.User != p.Claims[index].User
	}
	return !othersStale || held > p.Offered/resource.Bytes(len(users))
}

// heaviest returns the heaviest claim of the heaviest user, and that user's total weight.
func (p Pool) heaviest(weigh func(Claim) int64) (index int, total int64) {
	totals := map[string]int64{}
	for _, claim := range p.Claims {
		totals[claim.User] += weigh(claim)
	}
	for i, claim := range p.Claims {
		userTotal := totals[claim.User]
		if userTotal > total || userTotal == total && weigh(claim) > weigh(p.Claims[index]) {
			index, total = i, userTotal
		}
	}
	return index, total
}
