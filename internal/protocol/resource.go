package protocol

import (
	"errors"
	"fmt"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/resource"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// ToProto returns r as a message.
func ToProto(r resource.Resource) *pb.Resource {
	return &pb.Resource{MemoryBytes: int64(r.Memory), Millicores: int64(r.CPU), DiskBytes: int64(r.Disk), Named: r.Named}
}

// FromProto is the inverse of [ToProto].
func FromProto(r *pb.Resource) resource.Resource {
	return resource.Resource{
		Memory: resource.Bytes(r.GetMemoryBytes()), CPU: resource.CPU(r.GetMillicores()),
		Disk: resource.Bytes(r.GetDiskBytes()), Named: r.GetNamed(),
	}
}

const (
	maxNamed      = 16
	maxNamedCount = 1 << 40
)

// CheckResource checks the size of a container or a node.
func CheckResource(m *pb.Resource) error {
	r := FromProto(m)
	switch {
	case r.Memory <= 0 || r.CPU <= 0 || r.Disk < 0:
		return errors.New("memory and CPU must be above zero, and disk not below")
	case r.Memory > resource.MaxBytes || r.Disk > resource.MaxBytes || r.CPU > resource.MaxCPU || len(r.Named) > maxNamed:
		return fmt.Errorf("a size is limited to %v, %v cores and %d named resources",
			resource.MaxBytes, resource.MaxCPU, maxNamed)
	}
	for name, count := range r.Named {
		if err := ids.CheckName("resource", name); err != nil {
			return err
		}
		if count < 0 || count > maxNamedCount {
			return fmt.Errorf("the count of %s must be from 0 to %d", name, int64(maxNamedCount))
		}
	}
	return nil
}
