package peers

import (
	"context"
	"path/filepath"
)

const etcdVersion = "3.4.16"

// InstallEtcd returns the folder with etcd and etcdctl. Installing them takes micromamba.
func InstallEtcd(ctx context.Context) (string, error) {
	home, err := install("etcd-"+etcdVersion, func(home string) error {
		return fromCondaForge(ctx, home, "--no-deps", "etcd="+etcdVersion)
	})
	return filepath.Join(home, "bin"), err
}
