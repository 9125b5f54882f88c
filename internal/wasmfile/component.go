package wasmfile

import (
	"io"
	"os"
)

// IsComponent reports whether a binary starts as a component (WASI 0.2 or later) does, and not as a core module.
func IsComponent(binary []byte) bool {
	const magic, layer = "\x00asm", 6
	return len(binary) >= headerSize && string(binary[:len(magic)]) == magic && binary[layer] == 1
}

// HoldsComponent is [IsComponent] for a file. It is false for one that cannot be read.
func HoldsComponent(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	header := make([]byte, headerSize)
	_, err = io.ReadFull(f, header)
	return err == nil && IsComponent(header)
}
