package rm

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	v1 "github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

type zeros struct{ sent atomic.Int64 }

func (z *zeros) Read(p []byte) (int, error) {
	clear(p)
	z.sent.Add(int64(len(p)))
	return len(p), nil
}

func TestBadMessages(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "")
	post := func(body io.Reader) error {
		request := must(http.NewRequestWithContext(t.Context(), http.MethodPost,
			rpc.ManagerURL+v1.ClientServiceSubmitApplicationProcedure, body))
		request.Header.Set("Content-Type", "application/proto")
		response, err := c.admin.manager.Do(request)
		check(t, err)
		defer response.Body.Close()
		return rpc.ResponseError(response)
	}
	endless := &zeros{}
	refused(t, post(endless), connect.CodeResourceExhausted, "")
	if sent := endless.sent.Load(); sent > 4*rpc.MaxRequest {
		t.Errorf("%d bytes of an endless request were taken", sent)
	}
	refused(t, post(strings.NewReader(strings.Repeat("x", rpc.MaxRequest+1))),
		connect.CodeResourceExhausted, "limit of 8MiB")
	refused(t, post(strings.NewReader("\xff\xff")), connect.CodeInvalidArgument, "unmarshal")
	for want, change := range map[string]func(*pb.Submission){
		"name is longer":         func(s *pb.Submission) { s.Name = strings.Repeat("n", 2000) },
		"master's size":          func(s *pb.Submission) { s.MasterResource = nil },
		"no payload":             func(s *pb.Submission) { s.Master = nil },
		"limits.master_attempts": func(s *pb.Submission) { s.MaxAttempts = 50 },
		"view_acl":               func(s *pb.Submission) { s.ViewAcl = []string{"a b"} },
	} {
		refused(t, errorOf(c.admin.submit(change)), connect.CodeInvalidArgument, want)
	}
	c.node("n1")
	refused(t, errorOf(c.admin.submit(func(s *pb.Submission) {
		s.TaskResource = &pb.Resource{MemoryBytes: 1 << 40, Millicores: 1}
	})), connect.CodeFailedPrecondition, "1TiB")
}

func TestAFloodStarvesOnlyItsSource(t *testing.T) {
	withFakeClock(t, "timeouts: {node: 6s}\nlimits: {requests_per_second: 100}", func(t *testing.T, c *cluster) {
		n, flooder, bystander := c.node("n1"), c.user("flooder"), c.user("bystander")
		// Connect first, or each caller below would start a TLS handshake of its own.
		must(flooder.ListQueues(t.Context(), &pb.ListQueuesRequest{}))
		var flood sync.WaitGroup
		defer flood.Wait()
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		var turnedAway atomic.Int64
		for i := range 600 {
			p := flooder
			if i%60 == 0 {
				p = c.as("a guess")
			}
			flood.Go(func() {
				for ctx.Err() == nil {
					_, err := p.ListApplications(ctx, &pb.ListApplicationsRequest{})
					if connect.CodeOf(err) == connect.CodeResourceExhausted && rpc.Transient(err) {
						turnedAway.Add(1)
					}
				}
			})
		}
		for range 28 { // for longer than a node's time-out
			time.Sleep(250 * time.Millisecond)
			start := time.Now()
			check(t, n.heartbeat(nil)) // which fails once the node has been given up
			must(c.admin.ListUsers(ctx, &pb.ListUsersRequest{}))
			must(c.admin.SetNodeLabel(ctx, &pb.SetNodeLabelRequest{Node: "n1"}))
			must(bystander.ListQueues(ctx, &pb.ListQueuesRequest{}))
			if waited := time.Since(start); waited > 0 {
				t.Fatalf("the others were held back for %v", waited)
			}
		}
		if got := turnedAway.Load(); got <= 1000 {
			t.Errorf("only %d calls of the flood were turned away", got)
		}
	})
}
