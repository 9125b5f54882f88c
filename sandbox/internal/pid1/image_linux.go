package pid1

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// maxAccounts bounds what is taken of an image's lists of users and groups.
const maxAccounts = 1 << 20

// underlay puts an image beneath the files in root, with a read-only overlay. It first makes the
// targets of the mounts that will follow. Those hide the image's own entries, so no link of the image's
// can lead a mount elsewhere.
func underlay(stage, root string, imageFD int, mounts []detachedMount) error {
	for _, d := range mounts {
		if err := d.makeTarget(root); err != nil {
			return err
		}
	}
	image := detachedMount{target: "/image", fd: imageFD}
	if err := image.attach(stage); err != nil {
		return err
	}
	if err := addAccounts(root, stage+image.target); err != nil {
		return err
	}
	err := mount("overlay", root, noSuidNoDev|unix.MS_RDONLY, "lowerdir="+root+":"+stage+image.target)
	if errors.Is(err, unix.ENODEV) {
		return errors.New("the node's kernel has no overlay file system; load it with: modprobe overlay")
	}
	return err
}

// addAccounts lists the image's users and groups after the made-up ones.
func addAccounts(root, image string) error {
	files, err := os.OpenRoot(image)
	if err != nil {
		return err
	}
	defer files.Close()
	for _, name := range []string{"etc/passwd", "etc/group"} {
		from, err := files.Open(name)
		if err != nil {
			continue // An image need not have any.
		}
		accounts, _ := io.ReadAll(io.LimitReader(from, maxAccounts))
		from.Close()
		own, err := os.ReadFile(root + "/" + name)
		if err == nil {
			err = os.WriteFile(root+"/"+name, append(own, accounts...), 0o644)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
