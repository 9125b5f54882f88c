package protocol

import (
	"errors"
	"fmt"
	"slices"

	"github.com/bobbin-run/bobbin/internal/ids"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// Bounds on what one launch has mounted.
const (
	MaxLayers = 256
	MaxMounts = 256
)

// HasMounts reports whether a launch shows any of the node's paths in the container's own file tree.
func HasMounts(l *pb.Launch) bool {
	return l.GetMountGranted() || slices.ContainsFunc(l.GetPaths(), (*pb.PathGrant).GetMount)
}

// Mounts returns the grants that mount paths for reading and for writing.
func Mounts(read, write []string) (grants []*pb.PathGrant) {
	for i, path := range slices.Concat(read, write) {
		grants = append(grants, &pb.PathGrant{Path: path, Write: i >= len(read), Mount: true})
	}
	return grants
}

func checkMounts(l *pb.Launch) error {
	mounts := 0
	for _, grant := range l.GetPaths() {
		if grant.GetMount() {
			mounts++
		}
	}
	switch {
	case mounts > MaxMounts:
		return fmt.Errorf("a launch may mount at most %d paths; name a folder that holds them", MaxMounts)
	case HasMounts(l) && !RunsNative(l):
		return errors.New("only a native program can have paths mounted: a wasm guest sees just its working directory")
	}
	return nil
}

func checkImage(l *pb.Launch) error {
	image := l.GetImage()
	switch {
	case image == nil:
		return nil
	case l.GetNative() == nil:
		return errors.New("only a native program can run in an image")
	case len(image.GetLayers()) < 1 || len(image.GetLayers()) > MaxLayers:
		return fmt.Errorf("an image must have 1 to %d layers", MaxLayers)
	}
	for _, digest := range image.GetLayers() {
		if err := ids.CheckDigest(digest); err != nil {
			return err
		}
	}
	if image.GetStartIn() == "" {
		return nil
	}
	return CheckPath(image.GetStartIn())
}

// OutputFolder holds files for the application's user, if a launch's outputs list it.
// The node makes it, and names it in BOBBIN_OUTPUT.
const OutputFolder = "bobbin-output"
