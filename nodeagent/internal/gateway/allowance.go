package gateway

import (
	"net/http"
	"strings"

	"golang.org/x/sync/semaphore"

	"github.com/bobbin-run/bobbin/internal/door"
	"github.com/bobbin-run/bobbin/internal/mux"
	"github.com/bobbin-run/bobbin/internal/rpc"
)

// A container's calls take up agents' memory, which no cgroup charges to it.
const (
	// allowance is what the calls of one container may hold at once.
	allowance = 32 << 20
	// answerWindow and bufferSize are what is held of an answer that is not read.
	answerWindow = 256 << 10
	bufferSize   = 64 << 10
	// requestWindow is what a node holds of a request that its master does not read.
	requestWindow = 64 << 10
)

// withinAllowance has a container's calls wait until its earlier ones leave room.
func withinAllowance(next http.Handler) http.Handler {
	room := semaphore.NewWeighted(allowance)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		size := footprint(r)
		if room.Acquire(r.Context(), size) != nil {
			return // The caller has gone.
		}
		defer room.Release(size)
		next.ServeHTTP(w, r)
	})
}

// footprint is the most memory that a call can hold. A call to a node also counts
// its body, since a node reads a request whole. So does a small one to the ResourceManager.
func footprint(r *http.Request) int64 {
	const relayed = answerWindow + bufferSize
	switch {
	case r.Host == door.ManagerHost && r.ContentLength > 0 && r.ContentLength <= mux.MaxBody:
		return relayed + r.ContentLength
	case !strings.HasSuffix(r.Host, door.NodeSuffix):
		return relayed
	case r.ContentLength < 0:
		return relayed + rpc.MaxRequest
	}
	return relayed + min(r.ContentLength, rpc.MaxRequest)
}

// KeepCallsApart gives each call on a connection to the node's server a window of
// its own. All tenants' calls from another node share one connection, and by
// default one request that a master leaves unread stalls them all.
func KeepCallsApart(config *http.HTTP2Config) {
	config.MaxReceiveBufferPerStream = requestWindow
	config.MaxReceiveBufferPerConnection = requestWindow * config.MaxConcurrentStreams
}
