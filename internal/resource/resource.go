// Package resource holds the quantities that Bobbin schedules, in the form
// that people write them: in flags, in configuration and in messages. The
// scheduler keeps its own fixed-size vectors.
package resource

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Resource is an amount of everything that a node offers.
type Resource struct {
	Memory Bytes `yaml:"memory,omitempty"`
	CPU    CPU   `yaml:"cpu,omitempty"`
	Disk   Bytes `yaml:"disk,omitempty"`
	// Named counts whole things, such as "gpu" or a licence.
	Named map[string]int64 `yaml:"resources,omitempty"`
}

// String lists what is not zero: "512MiB, 0.5 CPU, 1 gpu".
func (r Resource) String() string {
	var parts []string
	if r.Memory != 0 {
		parts = append(parts, r.Memory.String())
	}
	if r.CPU != 0 {
		parts = append(parts, r.CPU.String()+" CPU")
	}
	if r.Disk != 0 {
		parts = append(parts, r.Disk.String()+" disk")
	}
	for _, name := range slices.Sorted(maps.Keys(r.Named)) {
		if n := r.Named[name]; n != 0 {
			parts = append(parts, fmt.Sprint(n, " ", name))
		}
	}
	if parts == nil {
		return "nothing"
	}
	return strings.Join(parts, ", ")
}
