package sandbox

import (
	"path"
	"strings"
)

// A Tree is a folder of the host that a container sees read-only. Its files must be readable by every user.
type Tree struct {
	// Name is letters, digits and underscores.
	Name string
	Dir  string
	// Variable is the name of the environment variable that holds its path in the container.
	Variable string
	// Bin, unless empty, is a folder in it that goes first on PATH.
	Bin string
}

// TreePlace returns the path at which containers see a tree of the given name.
// It is empty on a host without namespaces, where they see it at its own.
func (r *Runtime) TreePlace(name string) string {
	if r.host.namespaces != nil {
		return ""
	}
	return treePlace(name)
}

func treePlace(name string) string { return "/bobbin/archives/" + strings.ToLower(name) }

// announce adds the tree to a container's variables.
func (t Tree) announce(env []string, place string) []string {
	for i, entry := range env {
		if rest, ok := strings.CutPrefix(entry, "PATH="); ok && t.Bin != "" {
			env[i] = "PATH=" + path.Join(place, t.Bin) + ":" + rest
		}
	}
	return append(env, t.Variable+"="+place)
}
