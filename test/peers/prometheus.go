package peers

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
)

const prometheusVersion = "2.34.0"

// InstallPrometheus returns the path of the server. Installing it takes micromamba.
func InstallPrometheus(ctx context.Context) (string, error) {
	home, err := install("prometheus-"+prometheusVersion, func(home string) error {
		return fromCondaForge(ctx, home, "--no-deps", "prometheus="+prometheusVersion)
	})
	return filepath.Join(home, "bin", "prometheus"), err
}

// InstallPromtool returns the path of promtool, which conda-forge's build lacks. It comes from
// Debian 12's package, which is only unpacked, since installing that would start a server.
func InstallPromtool(ctx context.Context) (string, error) {
	home, err := install("promtool", func(home string) error {
		if err := os.MkdirAll(home, 0o755); err != nil {
			return err
		}
		unpack := exec.CommandContext(ctx, "sh", "-c", "apt-get download prometheus && dpkg-deb --extract prometheus_*.deb .")
		unpack.Dir = home
		return Run(unpack)
	})
	return filepath.Join(home, "usr", "bin", "promtool"), err
}
