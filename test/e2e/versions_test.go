//go:build slow

package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
	"github.com/bobbin-run/bobbin/mapreduce/job"
)

func TestTheMasterRefusesToOverwriteAnInput(t *testing.T) {
	t.Parallel()
	sh := NewShell(t)
	admin := sh.StartCluster(1).Admin
	sh.Write("out/_SUCCESS", "")
	sh.Write("out/part-00000", "kept\nkept\n")
	storagetest.Must(t, os.Symlink("out", sh.Path("link")))
	const refusal = "would remove the input .*/link/part-00000, which is the same file as .*/out/part-00000"

	// Unlike the command, this client checks nothing itself.
	config, err := client.Load(sh.Path("cluster/admin.yaml"))
	storagetest.Must(t, err)
	c, err := client.New(config)
	storagetest.Must(t, err)
	defer c.Close()
	spec := job.Spec{Inputs: []string{sh.Path("link")}, Output: sh.Path("out"), Overwrite: true, Stream: job.NewStream()}
	submission, err := spec.Submission()
	storagetest.Must(t, err)
	report, err := c.Submit(t.Context(), submission)
	storagetest.Must(t, err)
	admin.Run("app", "wait", report.Id).expect(t, 1, "", refusal)

	admin.Run("stream", "--input", "link", "--output", "out", "--overwrite", "--upload").expect(t, 1, "", refusal)
	admin.Must("stream", "--input", "link", "--input", "out", "--output", "copy", "--upload")
	if got := sh.Read("out/part-00000") + sh.Read("copy/part-00000"); got != strings.Repeat("kept\n", 4) {
		t.Errorf("the output and its copy hold %q", got)
	}
}
