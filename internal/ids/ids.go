// Package ids formats, parses and checks the names of things in a cluster. Whatever it accepts is
// safe as a file name, in a URL and on a terminal.
package ids

import (
	"fmt"
	"strconv"
	"strings"
)

// Application identifies an application: application_1798185600000_0001.
type Application struct {
	Cluster int64 // when the cluster first started, in Unix milliseconds
	Number  int64
}

func (a Application) String() string { return fmt.Sprintf("application_%d_%04d", a.Cluster, a.Number) }

// Container identifies a container: container_1798185600000_0001_01_000001.
// After the ResourceManager restarts, ids carry an epoch, as in container_e02_...,
// which keeps them unique without a write for each.
type Container struct {
	Epoch       int64
	Application Application
	Attempt     int32
	Number      int64
}

func (c Container) String() string {
	epoch := ""
	if c.Epoch > 0 {
		epoch = fmt.Sprintf("e%02d_", c.Epoch)
	}
	return fmt.Sprintf("container_%s%d_%04d_%02d_%06d",
		epoch, c.Application.Cluster, c.Application.Number, c.Attempt, c.Number)
}

// ParseApplication accepts exactly what [Application.String] writes.
func ParseApplication(s string) (Application, error) {
	if n := numbers(strings.TrimPrefix(s, "application_")); len(n) == 2 {
		if id := (Application{n[0], n[1]}); id.String() == s {
			return id, nil
		}
	}
	return Application{}, fmt.Errorf("%.80q is not an application id, like application_1798185600000_0001", s)
}

// ParseContainer accepts exactly what [Container.String] writes.
func ParseContainer(s string) (Container, error) {
	rest, hasEpoch := strings.CutPrefix(strings.TrimPrefix(s, "container_"), "e")
	if !hasEpoch {
		rest = "0_" + rest
	}
	if n := numbers(rest); len(n) == 5 {
		if id := (Container{n[0], Application{n[1], n[2]}, int32(n[3]), n[4]}); id.String() == s {
			return id, nil
		}
	}
	return Container{}, fmt.Errorf("%.80q is not a container id, like container_1798185600000_0001_01_000001", s)
}

func numbers(s string) (all []int64) {
	for _, field := range strings.SplitN(s, "_", 6) {
		n, err := strconv.ParseUint(field, 10, 63)
		if err != nil {
			return nil
		}
		all = append(all, int64(n))
	}
	return all
}

const (
	digits  = "0123456789"
	lower   = "abcdefghijklmnopqrstuvwxyz"
	letters = lower + "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

// madeOf reports whether s has no characters but those of the alphabet.
func madeOf(s, alphabet string) bool { return strings.Trim(s, alphabet) == "" }

// CheckName checks the name of a user, group, bundle, label or the like; kind says which.
func CheckName(kind, name string) error {
	if name == "" || len(name) > 64 || !madeOf(name, letters+digits+"._-") || name[0] == '.' || name[0] == '-' {
		return fmt.Errorf("%s name %.80q must be 1 to 64 letters, digits, dots, dashes or underscores, "+
			"and not start with a dot or dash", kind, name)
	}
	return nil
}

// CheckNode checks a node's name, which must do as a host name in a certificate.
func CheckNode(name string) error {
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > 63 || len(name) > 200 || label[0] == '-' || !madeOf(label, lower+digits+"-_") {
			return fmt.Errorf(
				"node name %.80q must be like a host name: at most 200 lower-case letters, digits, dashes and dots", name)
		}
	}
	return nil
}

// CheckDigest checks a blob's name: its SHA-256 in lower-case hexadecimal.
func CheckDigest(digest string) error {
	if len(digest) != 64 || !madeOf(digest, digits+"abcdef") {
		return fmt.Errorf("%.80q is not a digest: 64 lower-case hexadecimal digits of SHA-256", digest)
	}
	return nil
}
