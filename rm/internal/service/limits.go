package service

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/time/rate"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/rpc"
)

// Each user, application and node has an allowance of its own, and each
// administrator a second one for the admin service. Whoever floods the
// ResourceManager uses up only theirs.
const (
	maxInFlight       = 2000
	maxWaitingForLoop = 4 // calls that wait for the loop; few, so that callers take turns
	maxHeldBytes      = 8 * rpc.MaxRequest
	maxRateWait       = time.Second
	minAllowances     = 64 // how many there must be before idle ones are dropped
	burstInSeconds    = 2
	containerFactor   = 10 // an application calls for all of its containers
)

// An allowance is one caller's limits: on its rate, its calls in progress, and the memory that those hold.
type allowance struct {
	rate      *rate.Limiter
	loopSlots chan struct{}
	inFlight  int          // guarded by limits.mu
	held      atomic.Int64 // bytes of the requests in flight
}

// idle reports whether a new allowance would be no different.
func (a *allowance) idle() bool { return a.inFlight == 0 && a.rate.Tokens() >= float64(a.rate.Burst()) }

type limits struct {
	mu         sync.Mutex
	allowances map[allowanceKey]*allowance
	kept       int // how many there were after idle ones were last dropped
}

type allowanceKey struct {
	name    string
	purpose string
}

func (l *limits) get(key allowanceKey, perSecond rate.Limit, burst int) *allowance {
	a := l.allowances[key]
	if a != nil {
		return a
	}
	if l.allowances == nil {
		l.allowances = map[allowanceKey]*allowance{}
	}
	if len(l.allowances) >= max(minAllowances, 2*l.kept) {
		maps.DeleteFunc(l.allowances, func(_ allowanceKey, a *allowance) bool { return a.idle() })
		l.kept = len(l.allowances)
	}
	a = &allowance{rate: rate.NewLimiter(perSecond, burst), loopSlots: make(chan struct{}, maxWaitingForLoop)}
	l.allowances[key] = a
	return a
}

// enter admits a request, after a short wait if its caller is over their rate. Call leave when it is answered.
func (l *limits) enter(ctx context.Context, who *caller, perSecond int) (*allowance, error) {
	key, setting := allowanceKey{name: who.name}, " (limits.requests_per_second)"
	switch {
	case who.urgent:
		key.purpose, perSecond, setting = "urgent", 10_000, ""
	case who.role&(roleMaster|roleTask) != 0:
		key.name, perSecond = who.token.Container.Application.String(), max(1000, perSecond*containerFactor)
	}
	l.mu.Lock()
	a := l.get(key, rate.Limit(perSecond), perSecond*burstInSeconds)
	a.inFlight++
	crowded := a.inFlight > maxInFlight
	l.mu.Unlock()

	if crowded {
		l.leave(a, 0)
		return nil, tryLater("%s has %d requests in progress, which is the limit", key.name, maxInFlight)
	}
	turn := a.rate.Reserve()
	wait := turn.Delay()
	admitted := wait <= maxRateWait
	if admitted && wait > 0 {
		admitted = sleep(ctx, wait)
	}
	if !admitted {
		turn.Cancel()
		l.leave(a, 0)
		return nil, tryLater("%s is making more than %d requests a second%s", key.name, perSecond, setting)
	}
	who.loopSlots = a.loopSlots
	return a, nil
}

// leave ends a request, which has added so many bytes to what its allowance holds.
func (l *limits) leave(a *allowance, held int64) {
	a.held.Add(-held)
	l.mu.Lock()
	defer l.mu.Unlock()
	a.inFlight--
}

// mayAuditRefusal reports whether a refusal should go into the audit log. One caller gets only a
// few a second, so that a flood cannot push out the other entries.
func (l *limits) mayAuditRefusal(name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.get(allowanceKey{name, "audit"}, 2, 200).rate.Allow()
}

// mayCollect reports whether an upload may first have its user's unused blobs
// removed. That holds up everyone's uploads and submissions, so it is rationed.
func (l *limits) mayCollect(user string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.get(allowanceKey{user, "collect"}, rate.Every(10*time.Second), 10).rate.Allow()
}

// mayLogIn rations the calls that make the cluster contact the provider, by the host that they come from.
func (l *limits) mayLogIn(host string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.get(allowanceKey{host, "login"}, 10, 100).rate.Allow()
}

func tryLater(format string, args ...any) error {
	err := rpc.Errorf(connect.CodeResourceExhausted, format, args...)
	if e, ok := errors.AsType[*connect.Error](err); ok {
		e.Meta().Set(rpc.RetryHeader, "1")
	}
	return err
}

func errTooLarge() error {
	return rpc.Errorf(connect.CodeResourceExhausted, "the request is larger than the limit of %v",
		resource.Bytes(rpc.MaxRequest))
}

// A meteredBody fails a request that stalls, or that would hold more memory than its caller is
// allowed.
type meteredBody struct {
	io.ReadCloser
	control   *http.ResponseController
	allowance *allowance // nil if the body is not held in memory
	read      int64
	err       error
}

// meter wraps a request's body. One that announces too great a length has failed already.
func meter(w http.ResponseWriter, r *http.Request, a *allowance) *meteredBody {
	body := &meteredBody{ReadCloser: r.Body, control: http.NewResponseController(w)}
	if r.Method == http.MethodPut { // It goes to disk as it arrives, and is not held in memory.
		return body
	}
	body.allowance = a
	if r.ContentLength > rpc.MaxRequest {
		body.err = errTooLarge()
	}
	return body
}

func (m *meteredBody) Read(p []byte) (n int, err error) {
	if m.err != nil {
		return 0, m.err
	}
	n, m.err = m.readUnlessStalled(p)
	if m.allowance != nil {
		m.read += int64(n)
		held := m.allowance.held.Add(int64(n))
		if m.read > rpc.MaxRequest {
			m.err = errTooLarge()
		} else if held > maxHeldBytes {
			m.err = tryLater("your requests in progress hold %v, which is the limit", resource.Bytes(maxHeldBytes))
		}
	}
	return n, m.err
}

// readUnlessStalled uses a timer, and sets a read deadline only to interrupt a read that has
// stalled. Setting one before every read would wake the connection's goroutine, which costs more
// than the read.
func (m *meteredBody) readUnlessStalled(p []byte) (int, error) {
	interrupted := make(chan struct{})
	alarm := time.AfterFunc(rpc.StallTimeout, func() {
		defer close(interrupted)
		_ = m.control.SetReadDeadline(time.Unix(1, 0)) // fails only for a body in memory, which cannot stall
	})
	n, err := m.ReadCloser.Read(p)
	if !alarm.Stop() {
		<-interrupted // the controller must not be used after the handler has returned
		err = rpc.Errorf(connect.CodeDeadlineExceeded, "the request stalled: nothing came for %v", rpc.StallTimeout)
	}
	return n, err
}
