package gobuild

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
)

// A wasm guest sees none of its node's files, so it has to bring the time zone
// database. That takes 400 KiB of its module and of its memory, so only a program
// that can load a zone is built with it.

// loadsTimeZones reports whether the linker has kept time.LoadLocation. A Go
// program holds the names of its functions, for stack traces.
func loadsTimeZones(program []byte) bool {
	return bytes.Contains(program, []byte("time.LoadLocation\x00"))
}

// writeTimeZoneOverlay returns a file for go build's -overlay flag, which adds
// an import of the database to the main package and leaves its folder alone.
func writeTimeZoneOverlay(scratch string) (string, error) {
	source, overlay := filepath.Join(scratch, "tzdata.go"), filepath.Join(scratch, "overlay.json")
	config, err := json.Marshal(map[string]map[string]string{"Replace": {"bobbin_tzdata.go": source}})
	return overlay, errors.Join(
		err,
		os.WriteFile(source, []byte(`package main; import _ "time/tzdata"`), 0o600),
		os.WriteFile(overlay, config, 0o600),
	)
}
