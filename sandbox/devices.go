package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// deviceOption marks the mount of a device file in a spec.
const deviceOption = "dev"

// CheckDevice says why path cannot be among a [Task]'s Devices, if it cannot.
func (r *Runtime) CheckDevice(path string) error {
	const othersReadWrite = 0o006
	info, err := os.Stat(path)
	switch {
	case r.host.namespaces != nil:
		return fmt.Errorf("a container can be given a device only in namespaces (%w); see `bobbin doctor`", r.host.namespaces)
	case err != nil:
		return fmt.Errorf("%w; load its driver before the agent starts", err)
	case info.Mode()&fs.ModeDevice == 0:
		return errors.New("it is not a device file")
	case r.host.canBecome(nobody) && info.Mode()&othersReadWrite != othersReadWrite:
		return errors.New("containers have uids of their own, which may not open it; give it the mode 0666, as with a udev rule")
	case unix.Access(path, unix.R_OK|unix.W_OK) != nil:
		return errors.New("the agent's user may not read and write it; add that user to the file's group")
	}
	return nil
}

// Devices lists the device files that the container was started with.
func (c *Container) Devices() (paths []string) {
	for _, m := range c.plan.Mounts {
		if m.Device {
			paths = append(paths, m.Source)
		}
	}
	return paths
}
