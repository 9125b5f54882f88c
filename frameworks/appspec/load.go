package appspec

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/image"
	"github.com/bobbin-run/bobbin/internal/config"
	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/upload"
)

// Load reads a spec from a YAML file, whose paths are relative to its own folder.
func Load(path string) (Spec, error) {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return Spec{}, err
	}
	doc := document{dir: dir}
	if err := config.Load(path, &doc); err != nil {
		return Spec{}, err
	}
	doc.spec.Name = cmp.Or(doc.Name, strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)))
	return doc.spec, nil
}

// A document is a spec as people write it.
type document struct {
	Name    string                   `yaml:"name"`
	Groups  map[string]groupDocument `yaml:"groups"`
	Secrets []string                 `yaml:"secrets"`

	dir  string
	spec Spec // made by Validate
}

type groupDocument struct {
	Command []string          `yaml:"command"`
	Wasm    string            `yaml:"wasm"`
	Engine  string            `yaml:"engine"`
	Args    []string          `yaml:"args"`
	Env     map[string]string `yaml:"env"`
	Files   []string          `yaml:"files"`

	Environment string   `yaml:"environment"`
	Image       string   `yaml:"image"`
	Entrypoint  []string `yaml:"entrypoint"`
	Read        []string `yaml:"read"`
	Write       []string `yaml:"write"`

	Instances         *int `yaml:"instances"`
	resource.Resource `yaml:",inline"`
	Pids              int64         `yaml:"pids"`
	Timeout           time.Duration `yaml:"timeout"`
	Network           string        `yaml:"network"`

	Retries int      `yaml:"retries"`
	Gang    bool     `yaml:"gang"`
	Label   string   `yaml:"label"`
	Labels  []string `yaml:"labels"`
	After   []string `yaml:"after"`

	Outputs []string `yaml:"outputs"`
	Service bool     `yaml:"service"`
	Ports   []string `yaml:"ports"`
}

// Validate makes the spec, so that config can place each fault on its line.
func (d *document) Validate() error {
	for _, name := range slices.Sorted(maps.Keys(d.Groups)) {
		g, err := d.Groups[name].group(name, d.dir)
		if err != nil {
			return config.At(err, "groups", name)
		}
		d.spec.Groups = append(d.spec.Groups, g)
	}
	for i, entry := range d.Secrets {
		use, err := protocol.ParseSecretUse(entry)
		if err != nil {
			return config.At(err, "secrets", i)
		}
		d.spec.Secrets = append(d.spec.Secrets, use)
	}
	err := d.spec.Validate()
	if fault, ok := errors.AsType[groupError](err); ok {
		return config.At(fault.err, "groups", fault.group)
	}
	if err == nil {
		d.spec.Groups, _ = d.spec.inOrder()
	}
	return err
}

func (d groupDocument) group(name, dir string) (g Group, err error) {
	g = Group{
		Name: name, Command: slices.Concat(d.Command, d.Args), Env: d.Env, Instances: 1, Resource: d.Resource,
		Pids: d.Pids, Timeout: d.Timeout, Retries: d.Retries, Gang: d.Gang, Label: d.Label, After: d.After,
		Outputs: d.Outputs, Service: d.Service, Ports: d.Ports,
	}
	if d.Instances != nil {
		g.Instances = *d.Instances
	}
	switch {
	case d.Image != "" && d.Wasm != "":
		return g, errors.New("an image runs native programs, so give either image or wasm")
	case d.Image == "" && (d.Wasm == "") == (len(d.Command) == 0):
		return g, errors.New("give either command, like [sh, -c, 'echo hello'], or wasm, the path of a module")
	case d.Wasm != "" && !strings.HasSuffix(d.Wasm, ".wasm"):
		return g, config.At(errors.New("the module's name must end in .wasm"), "wasm")
	case d.Wasm != "":
		g.Command = append([]string{d.Wasm}, d.Args...)
	}
	g.Engine, g.Environment, g.Image, g.Entrypoint = d.Engine, d.Environment, d.Image, d.Entrypoint
	if beside := resolve(dir, d.Image); image.IsPath(d.Image) || d.Image != "" && isFile(beside) {
		g.Image = beside
	}
	for _, path := range d.Read {
		g.Read = append(g.Read, filepath.Clean(resolve(dir, path)))
	}
	for _, path := range d.Write {
		g.Write = append(g.Write, filepath.Clean(resolve(dir, path)))
	}
	if d.Environment != "" && !filepath.IsAbs(d.Environment) {
		g.Environment = filepath.Join(dir, d.Environment)
	}
	if len(d.Labels) > 1 || len(d.Labels) == 1 && d.Label != "" {
		return g, config.At(errors.New("a node has one label, so a group can name only one"), "labels")
	} else if len(d.Labels) == 1 {
		g.Label = d.Labels[0]
	}
	network := "none"
	if len(d.Ports) > 0 {
		network = "host"
	}
	if g.HostNetwork, err = ParseNetwork(cmp.Or(d.Network, network)); err != nil {
		return g, config.At(err, "network")
	}
	for i, entry := range d.Files {
		file := ParseFile(dir, entry)
		if _, err := os.Stat(file.Source); err != nil && file.Source != "" {
			return g, config.At(upload.Error("cannot bring", file.Source, err), "files", i)
		}
		g.Files = append(g.Files, file)
	}
	if g.isWasm() {
		g.Command[0] = resolve(dir, upload.FindModule(g.Command[0], g.Files))
		if _, err := os.Stat(g.Command[0]); err != nil {
			return g, config.At(upload.Error("cannot run", g.Command[0], err), "wasm")
		}
	}
	return g, nil
}

// ParseNetwork reports whether kind asks for the host's network.
func ParseNetwork(kind string) (host bool, err error) {
	kind = strings.ToLower(strings.TrimSpace(kind))
	if kind != "none" && kind != "host" {
		return false, fmt.Errorf("the network %.80q is unknown: choose none or host", kind)
	}
	return kind == "host", nil
}

// ParseFile reads SRC[:DEST], where SRC is relative to dir unless dir is empty.
// A name that exists with its colon is not split.
func ParseFile(dir, entry string) upload.File {
	colon := strings.LastIndex(entry, ":")
	if _, err := os.Lstat(resolve(dir, entry)); err == nil || colon < 0 {
		return upload.File{Source: resolve(dir, entry)}
	}
	return upload.File{Source: resolve(dir, entry[:colon]), Dest: entry[colon+1:]}
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func resolve(dir, path string) string {
	if dir == "" || path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
