//go:build engines

package e2e

import (
	"encoding/base64"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/crypto/bcrypt"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/amsdk/client"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// startRegistry starts Debian's docker-registry, which lets in only ana with the password "secret".
func startRegistry(t *testing.T, sh *Shell) (address string) {
	free := must(net.Listen("tcp", "127.0.0.1:0"))
	address = free.Addr().String()
	free.Close()
	users := sh.Write("registry/users", "ana:"+string(must(bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost))))
	config := fmt.Sprintf(
		"{version: 0.1, http: {addr: %q}, storage: {filesystem: {rootdirectory: %q}}, auth: {htpasswd: {realm: r, path: %q}}}",
		address,
		sh.Path("registry/data"),
		users,
	)
	registry := exec.CommandContext(t.Context(), "docker-registry", "serve", sh.Write("registry/config.yaml", config))
	if err := registry.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = registry.Wait() })
	Eventually(t, "the registry listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return address
}

func TestAPrivateImageIsItsOwnersAlone(t *testing.T) {
	sh := NewShell(t)
	address, cluster, image := startRegistry(t, sh), sh.StartCluster(1), testImage(t)
	tag := address + "/team/private:1"
	if err := remote.Write(
		must(name.ParseReference(tag)),
		image,
		remote.WithAuth(&authn.Basic{Username: "ana", Password: "secret"}),
	); err != nil {
		t.Fatal(err)
	}
	sh.Write(
		"ana/config.json",
		fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, address, base64.StdEncoding.EncodeToString([]byte("ana:secret"))),
	)
	ana := cluster.AddUser("ana").With("DOCKER_CONFIG="+sh.Path("ana"), "XDG_CACHE_HOME="+sh.Path("ana"))
	bo := cluster.AddUser("bo").With("XDG_CACHE_HOME=" + sh.Path("bo"))

	pinned := address + "/team/private@" + must(image.Digest()).String()
	for i, reference := range []string{tag, pinned} {
		if result := ana.Run(
			"exec",
			"--image",
			reference,
		); result.Stdout != imageSays ||
			strings.Contains(result.Stderr, "Pulling") != (i == 0) {
			t.Errorf("%s: %+v", reference, result)
		}
	}
	if got := ana.Must("exec", "--image", tag, "/proc/self/environ"); !strings.Contains(got, "BOBBIN_IMAGE="+pinned) {
		t.Errorf("the task is not told its image: %q", got)
	}
	if result := ana.Run("exec", "--image", tag+"0"); !strings.Contains(result.Stderr, "no such image or tag") {
		t.Errorf("with another tag: %+v", result)
	}
	if result := bo.Run("exec", "--image", pinned); result.Status == 0 || !strings.Contains(result.Stderr, "refuses it to you") {
		t.Errorf("another user got %+v", result)
	}

	// The node has the image unpacked by now.
	launch := amsdk.Command("/opt/bin/inimage")
	launch.Image = &pb.Image{}
	for _, layer := range must(image.Layers()) {
		launch.Image.Layers = append(launch.Image.Layers, must(layer.Digest()).Hex)
	}
	bos := must(client.New(must(client.Load(sh.Path("bo.yaml")))))
	defer bos.Close()
	_, err := bos.Submit(t.Context(), &pb.Submission{Master: launch, MasterResource: &pb.Resource{MemoryBytes: 64 << 20, Millicores: 100}})
	if err == nil || !strings.Contains(err.Error(), "no blob") {
		t.Errorf("another user, by the layers' digests: %v", err)
	}
}
