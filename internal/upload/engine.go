package upload

import (
	"errors"

	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/wasmfile"
)

// EngineFor returns the engine that a launch must name for the WASI command at path, given the one that the user chose, if any.
func EngineFor(path, chosen string) (string, error) {
	switch {
	case !wasmfile.HoldsComponent(path):
		return chosen, nil
	case chosen == protocol.Wazero:
		return chosen, errors.New("it is a component (WASI 0.2), which wazero does not run: leave the engine out")
	}
	return protocol.Wasmtime, nil
}
