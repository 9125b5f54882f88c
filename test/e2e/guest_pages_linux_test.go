//go:build guest

package e2e

import (
	"html"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/rpc"
)

func TestGuestPagesShowRealUseAndAKillForMemory(t *testing.T) {
	sh := NewShell(t)
	c := sh.StartCluster(1)
	config := must(client.Load(sh.Path("cluster/admin.yaml")))
	browser := http.Client{Transport: bearing{config.Token, rpc.NewTransport(must(auth.Trust(config.CA)), auth.ManagerName)}}
	defer browser.CloseIdleConnections()
	shows := func(path, pattern string) {
		t.Helper()
		var text string
		found := Poll(func() bool {
			response, err := browser.Get(config.Addresses[0] + path)
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			text = html.UnescapeString(regexp.MustCompile(`(\s|<[^>]*>)+`).ReplaceAllString(string(must(io.ReadAll(response.Body))), " "))
			return regexp.MustCompile(pattern).MatchString(text)
		})
		if !found {
			t.Fatalf("%s never matched %s:\n%s", path, pattern, text)
		}
	}

	holder := strings.TrimSpace(c.Admin.Must("exec", "--detach", "--memory", "64MiB", "--", "sh", "-c",
		"dd if=/dev/zero of=/dev/shm/held bs=1M count=40; sleep 600"))
	shows("/ui/nodes/node-1", `Isolation cgroup .* running 64 MiB · 1 core 4[0-9.]+ MiB`)
	c.Admin.Must("app", "kill", holder)

	hog := failedExec(t, c.Admin, "out_of_memory", "--memory", "32MiB", "--", "dd", "if=/dev/zero", "of=/dev/null", "bs=100M", "count=1")
	shows("/ui/logs/"+hog.Containers[1].ID, `out of memory .*Peak memory 3[12][0-9.]* MiB of 32 MiB`)

	c.Admin.Run("run", must(filepath.Abs("faulty.bobbin")), "--upload", "--input", sh.Write("text", "boom\n"), "--output", "none",
		"--param", "fault=memory", "--memory", "64MiB")
	var job Report
	c.Admin.JSON(&job, "app", "status")
	shows("/ui/apps/"+job.ID, `Failed tasks, latest first .*out of memory`)
	shows("/ui/logs/"+job.Containers[len(job.Containers)-1].ID, `(Tasks in it failed|State of the container out of memory).*--memory`)
}
