package environment

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	requirementsFile = "requirements.txt"
	projectFile      = "pyproject.toml"
	// sdk is the package that a job's bundle carries itself.
	sdk = "bobbin"

	maxRequirementsSize  = 4 << 20
	maxRequirementsFiles = 100
	ownEnvironment       = "make a venv yourself, and name it with --environment"
)

// requirements are lines of pip's format that need no other file.
type requirements struct {
	packages, constraints []string
	files                 int // how many were read
}

// readRequirements takes requirements.txt before pyproject.toml, since where both exist it is the one that pins versions.
func readRequirements(job fs.FS) (r requirements, err error) {
	if _, err = fs.Stat(job, requirementsFile); err == nil {
		err = r.include(job, requirementsFile, &r.packages)
	} else if _, err = fs.Stat(job, projectFile); err == nil {
		err = r.includeProject(job)
	} else if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return r, err
}

func readSmall(job fs.FS, name string) ([]byte, error) {
	file, err := job.Open(name)
	if err != nil {
		return nil, fmt.Errorf("the job has no file %s; put it in the job's folder, or %s", name, ownEnvironment)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxRequirementsSize+1))
	if len(text) > maxRequirementsSize {
		return nil, fmt.Errorf("%s is larger than the limit of %d bytes", name, maxRequirementsSize)
	}
	return text, err
}

func (r *requirements) include(job fs.FS, name string, into *[]string) error {
	r.files++
	if r.files > maxRequirementsFiles {
		return fmt.Errorf("%s includes itself, or is one of more than %d files of requirements", name, maxRequirementsFiles)
	}
	text, err := readSmall(job, name)
	if err != nil {
		return err
	}
	for line := range strings.Lines(strings.NewReplacer("\\\r\n", " ", "\\\n", " ", "\t", " ").Replace(string(text))) {
		line, _, _ = strings.Cut(" "+line, " #")
		line = strings.TrimSpace(line)
		if other, ok := option(line, "-r", "--requirement"); ok {
			err = r.include(job, path.Join(path.Dir(name), other), into)
		} else if other, ok := option(line, "-c", "--constraint"); ok {
			err = r.include(job, path.Join(path.Dir(name), other), &r.constraints)
		} else {
			err = addRequirement(into, name, line)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// option returns the value of the option on a line, if it has one of the names.
func option(line string, names ...string) (value string, ok bool) {
	for _, name := range names {
		if value, ok := strings.CutPrefix(line, name); ok {
			return strings.TrimLeft(value, " ="), true
		}
	}
	return "", false
}

// packageName returns the name that a requirement starts with, in the form in which names are compared.
func packageName(line string) string {
	if end := strings.IndexAny(line, " [(<>=!~;@"); end >= 0 {
		line = line[:end]
	}
	return strings.NewReplacer("_", "-", ".", "-").Replace(strings.ToLower(line))
}

func addRequirement(into *[]string, file, line string) error {
	_, editable := option(line, "-e", "--editable")
	onThisMachine := strings.Contains(line, "file:") || !strings.Contains(line, "://") && isPath(line)
	switch {
	case line == "" || packageName(line) == sdk:
	case editable || onThisMachine:
		return fmt.Errorf("%s: %.200q is on this machine, where it may change unnoticed: %s", file, line, ownEnvironment)
	default:
		*into = append(*into, line)
	}
	return nil
}

func isPath(line string) bool {
	return strings.HasPrefix(line, ".") || strings.Contains(line, "/") || strings.HasSuffix(line, ".whl") ||
		strings.HasSuffix(line, ".tar.gz")
}

func (r *requirements) includeProject(job fs.FS) error {
	text, err := readSmall(job, projectFile)
	if err != nil {
		return err
	}
	var file struct {
		Project struct{ Dependencies, Dynamic []string }
		Tool    struct {
			Poetry struct{ Dependencies map[string]any }
			UV     struct{ Sources map[string]any }
		}
	}
	if err := toml.Unmarshal(text, &file); err != nil {
		if fault, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := fault.Position()
			return fmt.Errorf("%s:%d: %w", projectFile, line, err)
		}
		return fmt.Errorf("%s: %w", projectFile, err)
	}
	const advice = "export a " + requirementsFile + ", or " + ownEnvironment
	delete(file.Tool.Poetry.Dependencies, "python")
	if slices.Contains(file.Project.Dynamic, "dependencies") ||
		file.Project.Dependencies == nil && len(file.Tool.Poetry.Dependencies) > 0 {
		return fmt.Errorf("%s does not list its dependencies under [project]: %s", projectFile, advice)
	}
	for _, line := range file.Project.Dependencies {
		line = strings.Join(strings.Fields(line), " ")
		for name := range file.Tool.UV.Sources {
			// The index may have a stranger's package of that name.
			if packageName(name) == packageName(line) && packageName(name) != sdk {
				return fmt.Errorf("%s takes %s from [tool.uv.sources]: %s", projectFile, name, advice)
			}
		}
		if err := addRequirement(&r.packages, projectFile, line); err != nil {
			return err
		}
	}
	return nil
}

// checkPlain allows only names and versions, which an installer takes from the user's own index.
func (r *requirements) checkPlain() error {
	for _, line := range slices.Concat(r.packages, r.constraints) {
		withoutHashes := strings.ReplaceAll(line, " --hash=", " ")
		unusual := func(c rune) bool { return c < ' ' || c > '~' || strings.ContainsRune(`@/\$`, c) }
		if strings.Contains(" "+withoutHashes, " -") || strings.ContainsFunc(line, unusual) {
			return fmt.Errorf(
				"the bundle requires %.200q, and installing that could run its code on this machine: %s",
				line,
				ownEnvironment,
			)
		}
	}
	return nil
}
