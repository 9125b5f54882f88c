// Package bundle builds, packs and reads job bundles.
//
// A bundle is a zip archive:
//
//	manifest.json       the format version, and the framework that runs the job
//	modules/job.wasm    the job, or for a streaming job modules/mapper.wasm and so on
//	program/...         in place of modules, the files of a job that runs as a process
//	files/...           data that travels with it
//
// The same contents always pack into the same bytes, so a bundle's digest names
// the job in every cache between the client and the nodes.
package bundle

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
)

// The versions of the bundle format. A bundle has the lowest that can describe it.
const (
	wasmFormat    = 1
	processFormat = 2
	newestFormat  = processFormat
)

// MaxSize bounds a bundle's archive, in bytes.
const MaxSize = 512 << 20

const (
	maxUnpackedSize = 1 << 30 // all members together
	maxModuleSize   = 256 << 20
	maxMembers      = 10_000
	maxManifestSize = 64 << 10
	maxNameLength   = 1024
)

const (
	manifestMember = "manifest.json"
	modulesPrefix  = "modules/"
	moduleMember   = modulesPrefix + "job.wasm"
	filesPrefix    = "files/"

	mapReduce = "mapreduce"
	streaming = "streaming"
	wasmMagic = "\x00asm"
)

// A Manifest says what a bundle is.
type Manifest struct {
	Format int `json:"format"`
	// Framework is "mapreduce" or "streaming".
	Framework string `json:"framework"`
	// Programs holds the arguments of each of a streaming job's modules, by its role.
	Programs map[string][]string `json:"programs,omitempty"`
	// Language is that of the job's source, unless that is Go.
	Language string `json:"language,omitempty"`
	// Process is set if a MapReduce job is no wasm module.
	Process *Process `json:"process,omitempty"`
}

// Pack returns the bundle of a MapReduce job. Files are named by relative paths
// with slashes.
func Pack(module []byte, files map[string][]byte) ([]byte, error) {
	return pack(Manifest{Format: wasmFormat, Framework: mapReduce}, map[string][]byte{moduleMember: module}, files)
}

func pack(m Manifest, modules, files map[string][]byte) ([]byte, error) {
	manifest, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	// Packing is part of every run from source, so it favours time over size.
	archive.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) { return flate.NewWriter(w, flate.BestSpeed) })
	add := func(name string, data []byte) {
		w, createErr := archive.Create(name) // with no time or owner
		if err = errors.Join(err, createErr); err == nil {
			_, err = w.Write(data)
		}
	}
	add(manifestMember, manifest)
	for _, name := range slices.Sorted(maps.Keys(modules)) {
		add(name, modules[name])
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		add(filesPrefix+name, files[name])
	}
	if err = errors.Join(err, archive.Close()); err == nil {
		_, err = Read(bytes.NewReader(packed.Bytes()), int64(packed.Len()))
	}
	if err != nil {
		return nil, fmt.Errorf("pack the bundle: %w", err)
	}
	return packed.Bytes(), nil
}
