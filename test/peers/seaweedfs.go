package peers

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/endpoint"
	"github.com/bobbin-run/bobbin/internal/storage/s3"
)

const seaweedVersion = "4.18"

// SeaweedFS is a running S3 server. Each of its tenants has a bucket of the
// same name, and may use no other.
type SeaweedFS struct {
	*Process
	Endpoint endpoint.Endpoint
	Keys     map[string]endpoint.Credential // by tenant
}

// StartSeaweedFS keeps its data in dir. Installing it takes micromamba.
func StartSeaweedFS(ctx context.Context, dir string, tenants ...string) (*SeaweedFS, error) {
	home, err := install("seaweedfs-"+seaweedVersion, func(home string) error {
		return fromCondaForge(ctx, home, "seaweedfs="+seaweedVersion)
	})
	if err != nil {
		return nil, err
	}
	s := &SeaweedFS{Keys: map[string]endpoint.Credential{}}
	identities := filepath.Join(dir, "identities.json")
	if err := s.writeIdentities(identities, tenants); err != nil {
		return nil, err
	}
	args := []string{
		"server", "-dir=" + dir, "-ip=" + loopback, "-ip.bind=" + loopback, "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=256", "-volume.max=200", "-volume.minFreeSpace=100MiB", "-filer.localSocket=filer.sock",
		"-s3", "-s3.ip.bind=" + loopback, "-s3.config=" + identities, "-s3.localSocket=s3.sock", "-s3.port.iceberg=0",
	}
	var ports []string
	for _, part := range []string{"s3", "master", "volume", "filer"} {
		ports = append(ports, part+".port", part+".port.grpc")
	}
	addresses, err := FreeAddresses(len(ports))
	if err != nil {
		return nil, err
	}
	for i, flag := range ports {
		args = append(args, "-"+flag+"="+strings.TrimPrefix(addresses[i], loopback+":"))
	}
	s.Endpoint = endpoint.Endpoint{Kind: storage.S3, URL: "http://" + addresses[0]}
	cmd := exec.Command(filepath.Join(home, "bin", "weed"), args...)
	cmd.Env = []string{"HOME=" + dir, "TMPDIR=" + dir} // It would give a key in AWS_ACCESS_KEY_ID all rights.
	if s.Process, err = Start(cmd, filepath.Join(dir, "seaweedfs.log")); err != nil {
		return nil, err
	}
	for _, tenant := range tenants {
		if err := s.Await(ctx, func(ctx context.Context) error { return s.makeBucket(ctx, tenant) }); err != nil {
			s.Stop()
			return nil, err
		}
	}
	return s, nil
}

func (s *SeaweedFS) writeIdentities(file string, tenants []string) error {
	var identities []any
	for _, tenant := range tenants {
		key := endpoint.Credential{KeyID: rand.Text(), Secret: rand.Text() + "/+"}
		s.Keys[tenant] = key
		identities = append(identities, map[string]any{
			"name":        tenant,
			"credentials": []any{map[string]string{"accessKey": key.KeyID, "secretKey": key.Secret}},
			"actions":     []string{"Admin:" + tenant, "Read:" + tenant, "Write:" + tenant, "List:" + tenant},
		})
	}
	data, err := json.Marshal(map[string]any{"identities": identities})
	if err != nil {
		return err
	}
	return os.WriteFile(file, data, 0o600)
}

// Transport signs a tenant's requests.
func (s *SeaweedFS) Transport(tenant string) (http.RoundTripper, error) {
	return endpoint.Login{Name: "seaweedfs", Endpoint: s.Endpoint, Credential: s.Keys[tenant]}.Transport(http.DefaultTransport)
}

// makeBucket also writes to it, which shows that the volume server is up.
func (s *SeaweedFS) makeBucket(ctx context.Context, tenant string) error {
	transport, err := s.Transport(tenant)
	if err != nil {
		return err
	}
	files, probe := s3.New(ctx, transport), "s3://"+tenant+"/probe"
	_, err = request(ctx, transport, http.MethodPut, "http://storage/s3/"+tenant)
	if err != nil && !strings.Contains(err.Error(), "BucketAlready") {
		return err
	}
	if err := storage.WriteFile(files, probe, make([]byte, 4096)); err != nil {
		return err
	}
	return files.Remove(probe)
}
