//go:build slow

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/bobbin-run/bobbin/internal/storage/s3"
	"github.com/bobbin-run/bobbin/internal/storage/s3/s3test"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
)

// A mockBucket is an S3 on loopback, with which a test can stop a job at one request.
type mockBucket struct {
	storagetest.Store
	*Shell    // whose commands use it
	t         *testing.T
	mock      s3test.Server
	intercept atomic.Pointer[func(http.ResponseWriter, *http.Request) (answered bool)]
}

func newMockBucket(t *testing.T) *mockBucket {
	b := &mockBucket{t: t}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if intercept := b.intercept.Load(); intercept == nil || !(*intercept)(w, r) {
			b.mock.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	direct := s3.Server{URL: &url.URL{Scheme: "http", Host: "mock.invalid"}, Transport: storagetest.Direct(&b.mock)}
	b.Store = storagetest.Store{FS: s3.New(t.Context(), direct), Root: "s3://bucket/root"}
	b.Shell = NewShell(t).With("AWS_ENDPOINT_URL="+server.URL, "AWS_ACCESS_KEY_ID=id", "AWS_SECRET_ACCESS_KEY=secret")
	return b
}

// hold makes the requests that match wait until release is called. One whose sender has gone by then is dropped.
func (b *mockBucket) hold(matches func(*http.Request) bool) (await, release func()) {
	var reached atomic.Bool
	released := make(chan struct{})
	intercept := func(_ http.ResponseWriter, r *http.Request) bool {
		if !matches(r) {
			return false
		}
		body, _ := io.ReadAll(r.Body) // Only then does the server notice that a client has gone.
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		reached.Store(true)
		select {
		case <-released:
		case <-r.Context().Done():
		}
		return r.Context().Err() != nil
	}
	b.intercept.Store(&intercept)
	release = sync.OnceFunc(func() { close(released) })
	b.t.Cleanup(release)
	return func() { Eventually(b.t, "the job makes the request", reached.Load) }, release
}

func (b *mockBucket) expectOutput(text string) {
	b.t.Helper()
	b.ExpectOnly(b.t, storagetest.Marked(map[string]string{"part-00000": text}))
	if n := b.mock.Pending(); n != 0 {
		b.t.Errorf("%d uploads are left pending", n)
	}
	b.CheckClean()
}

func (b *mockBucket) sortInto(output, text string, flags ...string) []string {
	return append([]string{"stream", "--input", b.Write("text", text), "--output", output}, flags...)
}

func completesUpload(r *http.Request) bool {
	return r.Method == http.MethodPost && r.URL.Query().Has("uploadId")
}

func uploadsPart(r *http.Request) bool { return r.URL.Query().Has("partNumber") }

func marksOutput(r *http.Request) bool {
	return r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "/_SUCCESS")
}

func TestAnInterruptStopsAJobOnlyBeforeItsCommit(t *testing.T) {
	t.Parallel()
	b := newMockBucket(t)
	b.Must(b.sortInto(b.Out(), "old\n")...)

	await, _ := b.hold(uploadsPart)
	run := b.Start(b.sortInto(b.Out(), "new\n", "--overwrite")...)
	await()
	run.Stop(syscall.SIGINT).expect(t, 1, "", "was killed")
	b.expectOutput("old\n")

	await, release := b.hold(completesUpload)
	run = b.Start(b.sortInto(b.Out(), "new\n", "--overwrite")...)
	await()
	run.Signal(syscall.SIGINT)
	Eventually(t, "the kill has arrived", func() bool { return strings.Contains(b.Must("app", "status"), "goes first") })
	release()
	run.Wait().expect(t, 0, "", "too late")
	b.expectOutput("new\n")
}

func TestARerunCleansUpAfterKill9(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		moment func(*http.Request) bool
		flags  []string
	}{
		"while it writes":            {uploadsPart, nil},
		"in a commit":                {marksOutput, nil},
		"in an overwrite":            {completesUpload, []string{"--overwrite"}},
		"at the end of an overwrite": {marksOutput, []string{"--overwrite"}},
	} {
		t.Run(name, func(t *testing.T) {
			b := newMockBucket(t)
			if c.flags != nil {
				storagetest.Put(t, b.FS, b.Out(), storagetest.Marked(map[string]string{"part-00000": "old", "part-00007": "old"}))
			}
			await, _ := b.hold(c.moment)
			run := b.Start(b.sortInto(b.Out(), "killed\n", c.flags...)...)
			await()
			run.Stop(syscall.SIGKILL)
			Eventually(t, "the containers are gone", func() bool { return Processes(b.Path(".tmp")) == nil })
			b.intercept.Store(nil)
			b.Must(b.sortInto(b.Out(), "new\n", c.flags...)...)
			b.expectOutput("new\n")
		})
	}
}

func TestACommitOutlastsAKillAndItsMasters(t *testing.T) {
	t.Parallel()
	b := newMockBucket(t)
	b.Must(b.sortInto(b.Out(), "old\n")...)
	await, _ := b.hold(marksOutput)
	run := b.Start(b.sortInto(b.Out(), "new\n", "--overwrite")...)
	await()
	kill := b.Start("app", "kill", applicationID.FindString(run.Await("Submitted")))
	Eventually(t, "the kill has arrived", func() bool { return strings.Contains(b.Must("app", "status"), "goes first") })
	for _, last := range []bool{false, true} { // as many masters as the job would otherwise get
		var release func()
		await, release = b.hold(marksOutput)
		killMaster(t, b.Shell)
		await()
		if last {
			release()
		}
	}
	run.Wait().expect(t, 0, "", "attempt 3")
	if result := kill.Wait(); !strings.Contains(result.Stdout+result.Stderr, "SUCCEEDED") {
		t.Errorf("%+v", result)
	}
	b.expectOutput("new\n")
}

// killMaster kills the master of the shell's embedded cluster.
func killMaster(t *testing.T, sh *Shell) {
	for _, pid := range processesIn(sh.Path(".tmp")) {
		command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		if strings.Contains(string(command), "builtin\x00mapreduce-master") {
			storagetest.Must(t, syscall.Kill(pid, syscall.SIGKILL))
			return
		}
	}
	t.Skip("the master's process cannot be found without /proc")
}

func TestACommitOutlastsAStoreThatIsAway(t *testing.T) {
	t.Parallel()
	b := newMockBucket(t)
	b.Must(b.sortInto(b.Out(), "old\n")...)
	var refusals atomic.Int32
	slowDown := func(w http.ResponseWriter, r *http.Request) bool {
		const moreThanOneRequestTries = 10
		if !completesUpload(r) || refusals.Add(1) > moreThanOneRequestTries {
			return false
		}
		s3test.Fault(w, http.StatusServiceUnavailable, "SlowDown")
		return true
	}
	b.intercept.Store(&slowDown)
	b.Run(b.sortInto(b.Out(), "new\n", "--overwrite")...).expect(t, 0, "", "waiting to write the output.*SlowDown")
	b.expectOutput("new\n")
}

// readsInput matches a read of the object with the given key.
func readsInput(key string) func(*http.Request) bool {
	return func(r *http.Request) bool { return r.Method == http.MethodGet && r.URL.Path == "/bucket/"+key }
}

func TestAFileThatAppearsInTheOutputIsNotOverwritten(t *testing.T) {
	t.Parallel()
	b := newMockBucket(t)
	storagetest.Put(t, b.FS, "s3://bucket", map[string]string{"in": "new\n"})
	b.Must(b.sortInto("out", "old\n")...)
	await, release := b.hold(readsInput("in"))
	run := b.Start("stream", "--input", "s3://bucket/in", "--output", "out", "--overwrite")
	await()
	b.Write("out/thesis.txt", "years of work")
	release()
	run.Wait().expect(t, 1, "", "thesis.txt")
	if got := b.Read("out/part-00000") + b.Read("out/thesis.txt"); got != "old\nyears of work" {
		t.Errorf("the output holds %q", got)
	}
	b.CheckClean()
}

func TestATaskRunsAgainIfItsFileIsCutShort(t *testing.T) {
	t.Parallel()
	b := newMockBucket(t)
	long, short := strings.Repeat("a\n", 4096), strings.Repeat("b\n", 2048)
	storagetest.Put(t, b.FS, "s3://bucket/in", map[string]string{"a": long, "b": short})
	_, release := b.hold(readsInput("in/b"))
	run := b.Start("stream", "--input", "s3://bucket/in", "--output", "out",
		"--mapper", "cat", "--reducer", "NONE", "--split-size", "8KiB")
	Eventually(t, "the first file is written", func() bool {
		staged, _ := filepath.Glob(b.Path(".bobbin-staging-*/files/*part-00000"))
		if len(staged) != 1 {
			return false
		}
		info, err := os.Stat(staged[0])
		return err == nil && info.Size() == int64(len(long)) && os.Truncate(staged[0], 10) == nil
	})
	release()
	run.Wait().expect(t, 0, "", "")
	if got := b.Read("out/part-00000") + b.Read("out/part-00001"); got != long+short {
		t.Errorf("the output has %d bytes, want %d", len(got), len(long+short))
	}
	b.CheckClean()
}

func TestTheNextCommandRemovesAKilledDownload(t *testing.T) {
	t.Parallel()
	sh := NewShell(t)
	ana := sh.StartCluster(1).AddUser("ana")
	id := strings.TrimSpace(ana.Must("stream", "--input", sh.Write("text", "a\n"), "--output", "unused", "--upload", "--detach",
		"--reducer", "yes $(printf %01000d 0) | head -c 100000000"))
	stagings := func() []string {
		found, _ := filepath.Glob(sh.Path(".bobbin-staging-*"))
		return found
	}
	Eventually(t, "a download is killed before it ends", func() bool {
		fetch := ana.Start("app", "fetch", id, "killed", "--keep", "--overwrite")
		fetch.Await("Downloading")
		fetch.Stop(syscall.SIGKILL)
		return stagings() != nil
	})
	ana.Must("app", "fetch", id, "elsewhere")
	if left := stagings(); left != nil {
		t.Errorf("%q is left", left)
	}
}
