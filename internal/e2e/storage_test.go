//go:build s3 || hadoop

package e2e

import (
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
)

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
func refused(t *testing.T, sh *Shell, input, output, reason string) {
	t.Helper()
	result := sh.Run("run", Bundle(t, WordCount), "--input", input, "--output", output)
	if result.Status != 1 || !strings.Contains(result.Stderr, reason) {
		t.Errorf("from %s to %s: want a failure with %q, got %+v", input, output, reason, result)
	}
}
