package rm

import (
	"os/exec"
	"strings"
	"testing"
)

// The linter sees only direct imports, and these packages must not reach a transport indirectly either.
func TestTheCoreReachesNoTransport(t *testing.T) {
	t.Parallel()
	list := exec.CommandContext(t.Context(), "go", "list", "-deps",
		"./internal/core", "./internal/scheduler", "./internal/state", "./internal/registry")
	for name := range strings.FieldsSeq(string(must(list.Output()))) {
		if name == "net/http" || strings.HasPrefix(name, "connectrpc.com/") || strings.HasSuffix(name, "/internal/rpc") {
			t.Errorf("they depend on %s", name)
		}
	}
}
