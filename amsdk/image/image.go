// Package image brings a container image, from a registry or an archive, into a launch.
//
// The client pulls it, with its user's own credentials, and stores the layers as that user's blobs. So
// no credential reaches the cluster, and a user can run only what they could download.
package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/upload"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// An Image is one whose layers are on a cluster.
type Image struct {
	// Pinned names it by its digest.
	Pinned string
	// Platform is that of the nodes that can run it, such as "linux/amd64".
	Platform string

	Layers               []string
	Env, Entrypoint, Cmd []string
	WorkingDir           string
}

// Upload stores an image on a cluster, unless it is there. The source is a reference, such as
// "python:3.13", or the path of an OCI archive, of an OCI layout, or of what "docker save" writes.
// Of several platforms it takes this machine's processor. Slow work is told to notes.
func Upload(ctx context.Context, source string, to upload.Uploader, notes func(format string, args ...any)) (*Image, error) {
	cache, err := openCache()
	if err != nil {
		return nil, err
	}
	var image *Image
	if IsPath(source) {
		image, err = cache.fromArchive(ctx, source, notes)
	} else {
		image, err = cache.fromRegistry(ctx, source, to, notes)
	}
	for i := 0; err == nil && i < len(image.Layers); i++ {
		if !has(ctx, to, image.Layers[i]) {
			err = upload.Known(ctx, to, cache.layer(image.Layers[i]), image.Layers[i])
		}
	}
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), fmt.Errorf("the image %s: %w", source, err))
	}
	return image, nil
}

// IsPath reports whether the source of an image is on this machine. A folder counts only if it is an
// OCI layout or is spelt as a path, since "python" may be both a folder and an image.
func IsPath(source string) bool {
	info, err := os.Stat(source)
	if err == nil && info.IsDir() {
		info, err = os.Stat(filepath.Join(source, "oci-layout"))
	}
	return err == nil && info.Mode().IsRegular() || strings.HasPrefix(source, ".") || strings.HasPrefix(source, "/") ||
		strings.HasSuffix(source, ".tar")
}

// has reports whether the cluster is known to hold one of the user's blobs.
func has(ctx context.Context, to upload.Uploader, digest string) bool {
	cluster, ok := to.(interface {
		TouchBlob(ctx context.Context, digest string) error
	})
	return ok && cluster.TouchBlob(ctx, digest) == nil
}

var platform = v1.Platform{OS: "linux", Architecture: runtime.GOARCH}

func (c cache) fromRegistry(ctx context.Context, source string, to upload.Uploader, notes func(string, ...any)) (*Image, error) {
	reference, err := name.ParseReference(source)
	if err != nil {
		return nil, fmt.Errorf("it is no file here, and %w", err)
	}
	found, err := remote.Image(reference,
		remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithPlatform(platform))
	if err != nil {
		return nil, explain(err, reference.Context().RegistryStr())
	}
	return c.take(found, reference.Context().Name(), func(digest string) bool { return has(ctx, to, digest) }, notes)
}

func explain(err error, registry string) error {
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		switch refusal.StatusCode {
		case http.StatusUnauthorized, http.StatusForbidden:
			return fmt.Errorf(
				"%s refuses it to you, or has no such image; to log in, run `docker login %[1]s` or `podman login %[1]s`",
				registry,
			)
		case http.StatusNotFound:
			return fmt.Errorf("%s has no such image or tag", registry)
		}
	}
	return err
}

// take describes an image, and puts in the cache each of its layers that is not stored elsewhere.
func (c cache) take(found v1.Image, repository string, stored func(digest string) bool, notes func(string, ...any)) (*Image, error) {
	file, err := found.ConfigFile()
	if err != nil {
		return nil, err
	}
	digest, digestErr := found.Digest()
	layers, err := found.Layers()
	switch err = cmp.Or(digestErr, err); {
	case err != nil:
		return nil, err
	case file.OS != platform.OS:
		return nil, fmt.Errorf("it is for the system %q, and only Linux images run", file.OS)
	case len(layers) < 1 || len(layers) > protocol.MaxLayers:
		return nil, fmt.Errorf("it has %d layers, and must have 1 to %d", len(layers), protocol.MaxLayers)
	}
	config := file.Config
	image := &Image{
		Pinned: repository + "@" + digest.String(), Platform: file.OS + "/" + file.Architecture,
		Env: config.Env, Entrypoint: config.Entrypoint, Cmd: config.Cmd, WorkingDir: config.WorkingDir,
	}
	for i, layer := range layers {
		digest, err := layer.Digest()
		if err != nil {
			return nil, err
		}
		image.Layers = append(image.Layers, digest.Hex)
		if c.holds(digest.Hex) || stored(digest.Hex) {
			continue
		}
		notes("Pulling layer %d of %d of %s", i+1, len(layers), repository)
		if err := c.add(layer, digest); err != nil {
			return nil, fmt.Errorf("layer %d: %w", i+1, err)
		}
	}
	return image, nil
}

// Launch returns a launch that runs the image's entry point, with args or else with the image's own arguments.
func (i *Image) Launch(args ...string) (*pb.Launch, error) {
	if len(args) == 0 {
		args = i.Cmd
	}
	argv := slices.Concat(i.Entrypoint, args)
	if len(argv) == 0 {
		return nil, fmt.Errorf("the image %s has no entry point: name a program to run", i.Pinned)
	}
	launch := &pb.Launch{
		Payload: &pb.Launch_Native{Native: &pb.NativePayload{Argv: argv}},
		Image:   &pb.Image{Layers: i.Layers}, Env: map[string]string{"BOBBIN_IMAGE": i.Pinned},
	}
	if dir := path.Join("/", i.WorkingDir); dir != "/" {
		launch.Image.StartIn = dir
	}
	for _, entry := range i.Env {
		if name, value, ok := strings.Cut(entry, "="); ok && name != "" {
			launch.Env[name] = value
		}
	}
	return launch, nil
}
