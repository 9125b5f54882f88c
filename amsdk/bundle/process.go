package bundle

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
)

// ProgramFolder holds the members of a bundle that make up its [Process].
const ProgramFolder = "program"

// A Process is a job that is no wasm module. A worker starts it as its child, in [ProgramFolder].
type Process struct {
	// Argv starts with "./" and the name of a file in that folder, or with a name to look up on PATH.
	Argv []string `json:"argv"`
	// Platform is that of the nodes that can run it, such as "linux/amd64". Empty means any.
	Platform string `json:"platform,omitempty"`
}

// PackProcess returns the bundle of a MapReduce job that runs as a process. Both maps are as for [Pack].
func PackProcess(language string, p Process, program, files map[string][]byte) ([]byte, error) {
	members := map[string][]byte{}
	for name, data := range program {
		members[ProgramFolder+"/"+name] = data
	}
	return pack(Manifest{Format: processFormat, Framework: mapReduce, Language: language, Process: &p}, members, files)
}

// Executable returns the file in [ProgramFolder] that p starts, if it starts one of those.
func (p *Process) Executable() (name string, ok bool) { return strings.CutPrefix(p.Argv[0], "./") }

// Program returns the files in [ProgramFolder].
func (b *Bundle) Program() (fs.FS, error) { return fs.Sub(b.archive, ProgramFolder) }

func (b *Bundle) checkProcess() error {
	p := b.Manifest.Process
	if p == nil {
		return nil
	}
	if b.Manifest.Framework != mapReduce || len(p.Argv) == 0 || p.Argv[0] == "" {
		return errors.New("its manifest has a process that is no MapReduce job, or has no name")
	}
	name, isOwn := p.Executable()
	if isOwn && !slices.ContainsFunc(b.Members(), func(m Member) bool { return m.Name == ProgramFolder+"/"+name }) {
		return fmt.Errorf("its manifest starts %.100q, which it does not hold", name)
	}
	return nil
}
