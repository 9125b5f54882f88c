// Package secret is the container's side of users' secrets: where a task finds them,
// and how their values are kept out of what it prints. It knows nothing of who owns
// or stores them. A container's init imports it, so it uses only the standard library.
package secret

import (
	"io/fs"
	"os"
	"strings"
)

const (
	// Dir is the folder, in memory, in which a container finds the secrets that it gets as files.
	Dir = "/bobbin/task-secrets"
	// Prefix precedes the secrets' variables in a built-in worker, so that they cannot steer
	// the worker itself. It passes them on to the job's code without the prefix.
	Prefix = "BOBBIN_SECRET_"
)

// A Value is one secret, as one container gets it.
type Value struct {
	Name string
	// Variable holds Data, or if File is set, the path of a file that does.
	Variable string
	File     bool
	Data     []byte
}

// Path is where the value is, if it is a file.
func (v Value) Path() string { return Dir + "/" + v.Name }

// Entry returns the value's variable as KEY=VALUE.
func (v Value) Entry() string {
	if v.File {
		return v.Variable + "=" + v.Path()
	}
	return v.Variable + "=" + string(v.Data)
}

// Files returns [Dir], or nil if this process is not in a container that has it.
func Files() fs.FS {
	if _, err := os.Stat(Dir); err != nil {
		return nil
	}
	return os.DirFS(Dir)
}

// Environ returns the secrets' variables of a built-in worker, as KEY=VALUE without [Prefix].
func Environ() (env []string) {
	for _, entry := range os.Environ() {
		if entry, ok := strings.CutPrefix(entry, Prefix); ok {
			env = append(env, entry)
		}
	}
	return env
}

// OwnMask returns the mask for the secrets of a built-in worker.
func OwnMask() (*Mask, error) {
	var values []Value
	for _, entry := range Environ() {
		_, text, _ := strings.Cut(entry, "=")
		data := []byte(text)
		if strings.HasPrefix(text, Dir+"/") {
			var err error
			if data, err = os.ReadFile(text); err != nil {
				return nil, err
			}
		}
		values = append(values, Value{Data: data})
	}
	return NewMask(values), nil
}
