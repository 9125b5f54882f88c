package e2e

import (
	"archive/tar"
	"bytes"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// layerOf takes names and contents in turn. A content that starts with "->" is a link.
func layerOf(files ...string) v1.Layer {
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	for i := 0; i < len(files); i += 2 {
		if target, isLink := strings.CutPrefix(files[i+1], "->"); isLink {
			_ = w.WriteHeader(&tar.Header{Name: files[i], Typeflag: tar.TypeSymlink, Linkname: target})
			continue
		}
		_ = w.WriteHeader(&tar.Header{Name: files[i], Mode: 0o4755, Size: int64(len(files[i+1]))})
		_, _ = w.Write([]byte(files[i+1]))
	}
	w.Close()
	return static.NewLayer(data.Bytes(), types.OCIUncompressedLayer)
}

const imageSays = "in /app with hello\ndata holds new and can be changed: false\n/old is missing\n/usr/bin/env is missing\n"

func testImage(t testing.TB) v1.Image {
	program := once(t, "inimage", func(path string) *exec.Cmd {
		cmd := exec.Command("go", "build", "-o", path, Repo("test/e2e/testdata/inimage"))
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		return cmd
	})
	config := &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{
		Entrypoint: []string{"inimage"}, Cmd: []string{"data", "/old", "/usr/bin/env"},
		Env: []string{"PATH=/opt/bin", "GREETING=hello"}, WorkingDir: "/app",
	}}
	return must(mutate.AppendLayers(must(mutate.ConfigFile(empty.Image, config)),
		layerOf("opt/bin/inimage", string(must(os.ReadFile(program))), "app/data", "old", "old", "x", "tmp", "->/etc", "dev", "->/etc"),
		layerOf("app/data", "new", ".wh.old", "")))
}

func TestImagesFromArchives(t *testing.T) {
	t.Parallel()
	sh := NewShell(t)
	needNamespaces(t)
	image := testImage(t)
	if err := must(layout.Write(sh.Path("layout"), empty.Index)).AppendImage(image); err != nil {
		t.Fatal(err)
	}
	sh.Script("tar -C layout -cf oci.tar .")
	if err := tarball.WriteToFile(sh.Path("docker.tar"), nil, image); err != nil {
		t.Fatal(err)
	}
	for _, source := range []string{"oci.tar", "oci.tar", "./layout", "docker.tar"} {
		if got := sh.Must("exec", "--image", source); got != imageSays {
			t.Errorf("%s printed %q", source, got)
		}
	}
	sh.Write("note", "brought")
	sh.Write("app.yaml", "groups: {g: {image: oci.tar, command: [/work/note], files: [note], env: {GREETING: bye}}}")
	if got := sh.Must("submit", "app.yaml"); got != "[g 0] in /app with bye\n[g 0] /work/note holds brought and can be changed: true\n" {
		t.Errorf("the spec printed %q", got)
	}
	for want, args := range map[string][]string{
		"not a tar archive": {"--image", "./note"},
		"no such file":      {"--image", "missing.tar"},
		`"sh" not found`:    {"--image", "oci.tar", "--entrypoint", "", "sh"},
	} {
		if result := sh.Run(append([]string{"exec"}, args...)...); result.Status == 0 || !strings.Contains(result.Stderr, want) {
			t.Errorf("%v: %+v", args, result)
		}
	}
}
