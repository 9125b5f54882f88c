package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/s3"
	"github.com/bobbin-run/bobbin/internal/storage/s3/s3test"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
)

func TestAnS3JobOutlastsItsNodesRestartInMidUpload(t *testing.T) {
	mock, text := &s3test.Server{}, Text(1, 100_000)
	files := s3.New(t.Context(), s3.Server{URL: &url.URL{}, Transport: storagetest.Direct(mock)})
	storagetest.Put(t, files, "s3://bucket", map[string]string{"in": text})
	var uploading atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Authorization"), "Credential=anas-key/") {
			s3test.Fault(w, http.StatusForbidden, "AccessDenied")
			return
		}
		if r.URL.Query().Has("partNumber") && !uploading.Swap(true) { // Its answer never comes.
			mock.ServeHTTP(httptest.NewRecorder(), r)
			<-r.Context().Done()
			return
		}
		mock.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)

	sh := NewShell(t)
	cluster := sh.StartCluster(1)
	refused(t, cluster.Admin, "s3://bucket/in", "s3://bucket/job/out", "no endpoint of this cluster serves s3://bucket")
	cluster.Manager.Append(fmt.Sprintf("endpoints: {lake: {kind: s3, url: %q}}\n", server.URL))
	cluster.Admin.Must("admin", "queue", "reload")
	for typed, want := range map[string]string{"anas-key\r\nhush": "Stored", "hush\n": "needs an access key's id and its secret"} {
		login := exec.CommandContext(t.Context(), Binary(t), "storage", "login", "lake", "--cluster", sh.Path("cluster/admin.yaml"))
		login.Env, login.Stdin = Env(t, sh.Dir), strings.NewReader(typed)
		if output, err := login.CombinedOutput(); !strings.Contains(string(output), want) || strings.Contains(string(output), "hush") {
			t.Errorf("typing %q: %v: %s", typed, err, output)
		}
	}
	refused(t, cluster.AddUser("ben"), "s3://bucket/in", "s3://bucket/job/out", "bobbin storage login lake")

	run := cluster.Admin.Start("run", Bundle(t, WordCount), "--input", "s3://bucket/in", "--output", "s3://bucket/job/out")
	Eventually(t, "the reducer uploads", uploading.Load)
	cluster.Nodes[0].Restart(syscall.SIGKILL)
	if result := run.Wait(); result.Status != 0 || mock.Pending() != 0 {
		t.Fatalf("%d uploads are pending after %+v", mock.Pending(), result)
	}
	checkRemoteCount(t, sh, files, "s3://bucket/job", text)
}

// checkRemoteCount fetches the output below dir, beside which there must be no staging folder.
func checkRemoteCount(t *testing.T, sh *Shell, fsys storage.FS, dir, text string) {
	t.Helper()
	local := strings.ReplaceAll(t.Name()+dir, "/", "-")
	for name, data := range storagetest.Contents(t, fsys, dir) {
		if !strings.HasPrefix(name, "out/") {
			t.Errorf("%s is left in %s", name, dir)
		}
		sh.Write(local+"/"+name, data)
	}
	CheckWordCount(t, sh.Write(local+".txt", text), sh.Path(local+"/out"))
}

// refused runs a job that must fail for the given reason.
// checkFolders writes many partitions with names that need escapes, and then overwrites them with fewer.
func checkFolders(t *testing.T, sh *Shell, fsys storage.FS, out string) {
	t.Helper()
	for _, folders := range []int{300, 200} {
		var rows strings.Builder
		want := map[string]string{storage.SuccessMarker: ""}
		for i := range folders {
			long := strings.Repeat("é", 100*(i%2))
			fmt.Fprintf(&rows, "%d,text,a/b +%d%s,2026-03-01\n", i, i, long)
			want[fmt.Sprintf("name=a%%2Fb +%d%s/day=2026-03-01/part-00000", i, long)] = fmt.Sprintf("id,note\n%d,text\n", i)
		}
		sh.Must("run", Bundle(t, Tables), "--input", sh.Write("keys.csv", "id,note,name,day\n"+rows.String()), "--output", out,
			"--overwrite", "--param", "table=keys", "--param", "from=csv", "--param", "to=csv", "--param", "by=name,day")
		storagetest.Expect(t, fsys, out, want)
	}
}

func refused(t *testing.T, sh *Shell, input, output, reason string) {
	t.Helper()
	result := sh.Run("run", Bundle(t, WordCount), "--input", input, "--output", output)
	if result.Status != 1 || !strings.Contains(result.Stderr, reason) {
		t.Errorf("from %s to %s: want a failure with %q, got %+v", input, output, reason, result)
	}
}
