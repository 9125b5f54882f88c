package files

import (
	"os"
	"syscall"
	"testing"

	"github.com/bobbin-run/bobbin/internal/storage"
)

func TestVersionsAreGivenForJustTheFilesThatOpen(t *testing.T) {
	for _, grant := range []string{"data", "data/in/text", "data/var"} {
		f := setUp(t, grant)
		check(t, os.Symlink("text", f.data+"/in/link"), os.Symlink(f.top+"/outside/secret", f.data+"/in/escape"),
			os.Symlink("var/agent", f.data+"/agent"), syscall.Mkfifo(f.data+"/in/pipe", 0o666),
			os.WriteFile(f.data+"/var/token", nil, 0o600))
		f.private = append(f.private, f.data+"/var/token")
		names := []string{"text", "link", "escape", "pipe", "gone", "key", "token", "secret", "", "..", "../../outside/secret"}
		opened := 0
		for _, dir := range []string{f.data + "/in", f.data + "/agent", f.data + "/var", f.data + "/var/agent", f.top + "/outside"} {
			for i, got := range f.Versions(dir, names) {
				want := storage.VersionOrZero(f.Open(dir + "/" + names[i]))
				if got != want {
					t.Errorf("granted %s, %s/%s has the version %+v, want %+v", grant, dir, names[i], got, want)
				}
				if want.Fingerprint != 0 {
					opened++
				}
			}
		}
		if want := map[string]int{"data": 2, "data/in/text": 1}[grant]; opened != want {
			t.Errorf("granted %s, %d files open, want %d", grant, opened, want)
		}
	}
}
