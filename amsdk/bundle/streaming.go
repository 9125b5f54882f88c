package bundle

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/bobbin-run/bobbin/internal/resource"
)

var roles = []string{"mapper", "combiner", "reducer"}

// A Program is a WASI command on this machine.
type Program struct {
	Path string
	Args []string
}

// ProgramMember is where a streaming job's bundle holds the module of a role.
func ProgramMember(role string) string { return modulesPrefix + role + ".wasm" }

// PackStreaming returns the bundle of a streaming job. Its programs are keyed
// by their roles: mapper, combiner and reducer.
func PackStreaming(programs map[string]Program) ([]byte, error) {
	manifest := Manifest{Format: wasmFormat, Framework: streaming, Programs: map[string][]string{}}
	modules := map[string][]byte{}
	for role, p := range programs {
		module, err := readModule(p.Path)
		if err != nil {
			return nil, fmt.Errorf("the %s: %w", role, err)
		}
		modules[ProgramMember(role)] = module
		manifest.Programs[role] = append([]string{filepath.Base(p.Path)}, p.Args...)
	}
	return pack(manifest, modules, nil)
}

func readModule(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxModuleSize {
		return nil, fmt.Errorf("%s is not a file of at most %v", path, resource.Bytes(maxModuleSize))
	}
	return os.ReadFile(path)
}

// findPrograms returns the modules in dir that are named for a role.
func findPrograms(dir string) (map[string]Program, error) {
	programs := map[string]Program{}
	for _, role := range roles {
		path := filepath.Join(dir, role+".wasm")
		if _, err := os.Lstat(path); err == nil {
			programs[role] = Program{Path: path}
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return programs, nil
}

func (m Manifest) checkPrograms() error {
	if (m.Framework == streaming) != (len(m.Programs) > 0) {
		return errors.New("its manifest must list programs if it is a streaming job, and only then")
	}
	for role, argv := range m.Programs {
		if !slices.Contains(roles, role) || len(argv) == 0 {
			return fmt.Errorf("its manifest lists a program %.40q that is no mapper, combiner or reducer, or has no name", role)
		}
	}
	return nil
}

// modules lists the members that must be WebAssembly.
func (m Manifest) modules() (members []string) {
	if m.Framework == mapReduce && m.Process == nil {
		return []string{moduleMember}
	}
	for _, role := range roles {
		if m.Programs[role] != nil {
			members = append(members, ProgramMember(role))
		}
	}
	return members
}
