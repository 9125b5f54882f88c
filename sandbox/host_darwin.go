package sandbox

import (
	"os"
	"path/filepath"
	"syscall"

	"github.com/opencontainers/runtime-spec/specs-go"
)

const defaultPath = "/opt/homebrew/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"

var errNotLinux = &missingFeature{"macOS has no cgroups or namespaces", "run nodes for untrusted work on Linux"}

func probeHost() (host, error) {
	self, err := os.Executable()
	return host{self: self, namespaces: errNotLinux}, err
}

func (*host) initAttributes(_, _ bool) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true}
}

// withShortPath names dir in few enough bytes for a socket's address.
func withShortPath(dir string, use func(short string) error) error {
	holder, err := os.MkdirTemp("/tmp", "bobbin")
	if err != nil {
		return err
	}
	defer os.RemoveAll(holder)
	link := filepath.Join(holder, "dir")
	if err := os.Symlink(dir, link); err != nil {
		return err
	}
	return use(link)
}

// There is never a cgroupTree here.
type cgroupTree struct{}

func openCgroups(Config) (*cgroupTree, error)                            { return nil, errNotLinux }
func (*cgroupTree) has(Layer) bool                                       { return false }
func (*cgroupTree) create(string, *specs.LinuxResources) (string, error) { return "", errNotLinux }
func (*cgroupTree) close() error                                         { return nil }
func readCgroup(string) (*counters, error)                               { return nil, errNotLinux }
func releaseCgroup(string) (*counters, error)                            { return nil, errNotLinux }

func diskOf(string) (specs.LinuxBlockIODevice, error) {
	return specs.LinuxBlockIODevice{}, errNotLinux
}
