package sandbox

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"github.com/bobbin-run/bobbin/internal/secret"
)

// planSecrets returns the secrets with the variables that a payload of the given kind reads them from.
func (r *Runtime) planSecrets(kind string, values []secret.Value) ([]secret.Value, error) {
	prefix := secret.Prefix
	switch kind {
	case kindNative:
		prefix = ""
	case kindWasm:
		prefix = guestPrefix
	}
	values = slices.Clone(values)
	for i, value := range values {
		if value.File && r.host.namespaces != nil {
			return nil, fmt.Errorf("secret %s cannot be a file, since this node has no namespaces (%w): take it as a variable",
				value.Name, r.host.namespaces)
		}
		values[i].Variable = prefix + value.Variable
	}
	return values, nil
}

// secretsPipe returns a pipe from which init reads the secrets, so that they are in no file.
func secretsPipe(values []secret.Value) (*os.File, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	go func() { // It ends when init has read everything, or nobody has the other end any more.
		defer w.Close()
		_ = json.NewEncoder(w).Encode(values) // Init fails the container if any part is missing.
	}()
	return r, nil
}
