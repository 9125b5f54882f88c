package nodeagent

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/internal/config"
	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/nodeagent/internal/containers"
)

// maxDeviceFiles bounds the files of one named resource, shared ones included.
const maxDeviceFiles = 256

// Devices are the device files behind a named resource.
type Devices struct {
	// Files has one for each unit of the resource. One container at a time sees each.
	Files []string `yaml:"files"`
	// Shared files, such as a driver's control device, are seen by every container that holds a unit.
	Shared []string `yaml:"shared,omitempty"`
}

func (d Devices) paths() []string { return slices.Concat(d.Files, d.Shared) }

// withDevices returns the configured resources, with a count for each one that devices stand for.
func (c *Config) withDevices() resource.Resource {
	r := c.Resources
	if len(c.Devices) > 0 {
		r.Named = map[string]int64{}
		maps.Copy(r.Named, c.Resources.Named)
	}
	for name, devices := range c.Devices {
		r.Named[name] = int64(len(devices.Files))
	}
	return r
}

func (c *Config) validateDevices() error {
	listed := map[string]int{}
	for _, devices := range c.Devices {
		for _, path := range devices.paths() {
			listed[path]++
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Devices)) {
		if err := c.validateDevicesOf(name, listed); err != nil {
			return config.At(err, name)
		}
	}
	return nil
}

// validateDevicesOf takes how often each path is listed, under any name.
func (c *Config) validateDevicesOf(name string, listed map[string]int) error {
	devices := c.Devices[name]
	count, counted := c.Resources.Named[name]
	switch {
	case len(devices.Files) == 0 || len(devices.paths()) > maxDeviceFiles:
		return fmt.Errorf("list from 1 to %d device files, as in files: [/dev/nvidia0]", maxDeviceFiles)
	case counted && count != int64(len(devices.Files)):
		return fmt.Errorf("resources offers %d of %s, and %d files are listed; leave the count out", count, name, len(devices.Files))
	}
	for _, path := range devices.paths() {
		if !filepath.IsAbs(path) || path != filepath.Clean(path) || strings.Contains(path, ",") {
			return fmt.Errorf("%.80q must be a plain absolute path with no comma, like /dev/nvidia0", path)
		}
	}
	for _, path := range devices.Files {
		if listed[path] > 1 {
			return fmt.Errorf("%s is listed twice; a file that several containers need belongs only under shared", path)
		}
	}
	return ids.CheckName("resource", name)
}

// checkDevices refuses to offer a device that no container could use.
func (a *Agent) checkDevices(context.Context) error {
	for name, devices := range a.config.Devices {
		for _, path := range devices.paths() {
			if err := a.runtime.CheckDevice(path); err != nil {
				return fmt.Errorf("devices.%s: %s: %w", name, path, err)
			}
		}
	}
	return nil
}

func (c *Config) containerDevices() map[string]containers.Devices {
	all := map[string]containers.Devices{}
	for name, devices := range c.Devices {
		all[name] = containers.Devices(devices)
	}
	return all
}
