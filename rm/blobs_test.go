package rm

import (
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func TestADigestIsNoRight(t *testing.T) {
	t.Parallel()
	c, ctx := newCluster(t, ""), t.Context()
	ana, bo, cy := c.user("ana", "lab"), c.user("bo", "lab"), c.user("cy")
	digest := must(ana.upload("first"))
	uses := func(s *pb.Submission) { s.Master.Files = []*pb.File{{Digest: digest, Path: "f"}} }
	denied := func(p *party) {
		t.Helper()
		refused(t, errorOf(p.download(digest)), connect.CodeNotFound, digest)
		refused(t, errorOf(p.submit(uses)), connect.CodeNotFound, digest)
		refused(t, errorOf(p.PushBundle(ctx, &pb.PushBundleRequest{Name: "mine", Digest: digest})),
			connect.CodeNotFound, digest)
	}
	denied(bo)
	must(ana.PushBundle(ctx, &pb.PushBundleRequest{Name: "job", Digest: digest, Groups: []string{"lab"}}))
	must(ana.PushBundle(ctx, &pb.PushBundleRequest{Name: "job", Digest: must(ana.upload("second"))}))
	denied(cy)
	must(bo.submit(uses))
	for p, want := range map[*party]int32{ana: 2, bo: 1} {
		if got := must(p.GetBundle(ctx, &pb.GetBundleRequest{Reference: "job"})).Bundle; got.Version != want {
			t.Errorf("got %v, want version %d", got, want)
		}
	}
	refused(t, errorOf(bo.RemoveBundle(ctx, &pb.RemoveBundleRequest{Reference: "ana/job"})),
		connect.CodePermissionDenied, "only its owner")
	must(ana.RemoveBundle(ctx, &pb.RemoveBundleRequest{Reference: "job@1"}))
	denied(bo)

	m := c.nextMaster(c.node("n1"))
	if got := must(m.download(digest)); got != "first" {
		t.Errorf("its application's master read %q", got)
	}
	refused(t, errorOf(m.download(digestOf("second"))), connect.CodeNotFound, "")
}

func TestBadUploadsLeaveNothing(t *testing.T) {
	withFakeClock(t, "limits: {blob: 1MiB, storage_per_user: 1.5MiB}", func(t *testing.T, c *cluster) {
		refused(t, errorOf(c.admin.fetch(http.MethodPut, "/blobs/"+digestOf("a"), strings.NewReader("b"))),
			connect.CodeInvalidArgument, "do not match")
		refused(t, errorOf(c.admin.fetch(http.MethodPut, "/blobs/passwd", strings.NewReader("b"))),
			connect.CodeInvalidArgument, "not a digest")
		refused(t, errorOf(c.admin.upload(strings.Repeat("a", 1<<20+1))), connect.CodeResourceExhausted, "limits.blob")

		body, sender := io.Pipe()
		defer sender.Close()
		request := must(http.NewRequestWithContext(t.Context(), http.MethodPut,
			rpc.ManagerURL+"/blobs/"+digestOf("a"), body))
		request.ContentLength = 1 << 20
		response, err := c.admin.manager.Do(request)
		check(t, err)
		defer response.Body.Close()
		refused(t, rpc.ResponseError(response), connect.CodeDeadlineExceeded, "stalled")
		if left := must(filepath.Glob(filepath.Join(c.dir, "data/blobs/sha256/*"))); len(left) > 0 {
			t.Errorf("%v are left", left)
		}

		must(c.admin.upload(strings.Repeat("a", 1<<20)))
		must(c.admin.upload(strings.Repeat("a", 1<<20)))
		refused(t, errorOf(c.admin.upload(strings.Repeat("b", 1<<20))), connect.CodeResourceExhausted,
			"limits.storage_per_user")
		must(c.user("ana").upload(strings.Repeat("b", 1<<20)))
	})
}

func TestAnUploadThatWouldFillTheDiskCostsOnlyItsUser(t *testing.T) {
	withFakeClock(t, "limits: {blob: 512TiB, storage_per_user: 1000TiB}", func(t *testing.T, c *cluster) {
		ana, bo := c.user("ana"), c.user("bo")
		light, unused, named := must(bo.upload("light")), must(ana.upload("unused")), must(ana.upload("named"))
		must(ana.PushBundle(t.Context(), &pb.PushBundleRequest{Name: "job", Digest: named}))
		for _, digest := range []string{light, unused, named} {
			check(t, os.Chtimes(filepath.Join(c.dir, "data/blobs/sha256", digest), time.Time{}, time.Now().Add(-time.Hour)))
		}

		body, sender := io.Pipe()
		defer sender.Close()
		request := must(http.NewRequestWithContext(t.Context(), http.MethodPut, rpc.ManagerURL+"/blobs/"+digestOf("a"), body))
		request.ContentLength = 512 << 40
		response, err := ana.manager.Do(request)
		check(t, err)
		defer response.Body.Close()
		refused(t, rpc.ResponseError(response), connect.CodeResourceExhausted, "disk is too full")

		refused(t, errorOf(ana.download(unused)), connect.CodeNotFound, unused)
		if got := must(bo.download(light)) + must(ana.download(named)); got != "lightnamed" {
			t.Errorf("got %q", got)
		}
	})
}

func TestUnusedBlobsAreCollected(t *testing.T) {
	withFakeClock(t, "timeouts: {unused_blob: 3s}", func(t *testing.T, c *cluster) {
		named := must(c.admin.upload("named"))
		must(c.admin.PushBundle(t.Context(), &pb.PushBundleRequest{Name: "job", Digest: named}))
		needed := must(c.admin.upload("needed"))
		must(c.admin.submit(func(s *pb.Submission) { s.Blobs = []string{needed} }))
		unused := must(c.admin.upload("unused"))
		eventually(t, "the unused blob is gone", func() bool {
			return errors.Is(errorOf(os.Stat(filepath.Join(c.dir, "data/blobs/sha256", unused))), fs.ErrNotExist)
		})
		if got := must(c.admin.download(named)) + must(c.admin.download(needed)); got != "namedneeded" {
			t.Errorf("got %q", got)
		}
	})
}
