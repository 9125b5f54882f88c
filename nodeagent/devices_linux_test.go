package nodeagent

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/door"
)

func init() { linuxCommands["devices"] = listDevices }

// listDevices answers with the files in a folder that can be opened to read and write, and are devices.
func listDevices(_ *door.Door, args []string) (string, error) {
	paths, err := filepath.Glob(args[0] + "/*")
	var usable []string
	for _, path := range paths {
		if f, err := os.OpenFile(path, os.O_RDWR, 0); err == nil {
			if must(f.Stat()).Mode()&os.ModeCharDevice != 0 {
				usable = append(usable, filepath.Base(path))
			}
			f.Close()
		}
	}
	return fmt.Sprint(usable, " CUDA=", os.Getenv("CUDA_VISIBLE_DEVICES"), "."), err
}

func withGPUs(count int64) func(*auth.Token) {
	return func(t *auth.Token) { t.Resource.Named = map[string]int64{"gpu": count} }
}

func TestATaskSeesOnlyItsOwnDevices(t *testing.T) {
	c, dir := newCluster(t), t.TempDir()
	for _, name := range []string{"gpu0", "gpu1", "gpu2", "control"} {
		check(t, os.Symlink("/dev/zero", filepath.Join(dir, name)))
	}
	testDevices(t, c, dir)
}

// testDevices takes a folder with the devices gpu0, gpu1, gpu2 and control.
func testDevices(t *testing.T, c *cluster, dir string) {
	n := c.node("a")
	restartWith := func(files ...string) error {
		check(t, n.Detach())
		n.config.Devices = map[string]Devices{"gpu": {Files: files, Shared: []string{dir + "/control"}}}
		return n.start()
	}
	wantFailure := func(err error, text string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
	}
	gpus := []string{dir + "/gpu0", dir + "/gpu1", dir + "/gpu2"}
	if !n.hasNamespaces() {
		wantFailure(restartWith(gpus...), "only in namespaces")
		return
	}
	wantFailure(restartWith(dir+"/missing"), "load its driver")
	wantFailure(restartWith(n.config.Certificate), "not a device file")
	check(t, restartWith(gpus...))

	list := "devices " + dir
	first := n.grant(1, withGPUs(1)).puppet(nativePuppet())
	first.expect(list, "[control gpu0] CUDA=0.")
	launch := nativePuppet()
	launch.Env = map[string]string{"CUDA_VISIBLE_DEVICES": "2"}
	second := n.grant(2, withGPUs(1)).puppet(launch)
	second.expect(list, "[control gpu1] CUDA=0.")
	second.expect("env BOBBIN_DEVICES", dir+"/gpu1")
	first.tell("exit 0")
	first.end()
	n.grant(1).puppet(nativePuppet()).expect(list, "[] CUDA=.") // It must not inherit the first one's init.

	check(t, restartWith(gpus...))
	n.grant(3, withGPUs(2)).puppet(nativePuppet()).expect(list, "[control gpu0 gpu2] CUDA=0,1.")
	second.expect(list, "[control gpu1] CUDA=0.")
}
