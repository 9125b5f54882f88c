package environment

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
)

func folder(files ...string) fstest.MapFS {
	job := fstest.MapFS{}
	for i := 0; i < len(files); i += 2 {
		job[files[i]] = &fstest.MapFile{Data: []byte(files[i+1])}
	}
	return job
}

func TestRequirements(t *testing.T) {
	const project = "[project]\ndependencies = ['pandas >= 2', 'Bobbin[arrow]']\n"
	for _, test := range []struct {
		job  fstest.MapFS
		want string
	}{
		{folder(), "[] []"},
		{folder(projectFile, project), `["pandas >= 2"] []`},
		{folder(projectFile, "\ufeff"+project), `["pandas >= 2"] []`},
		{folder(projectFile, project, requirementsFile, "\ufeffa==1 # why\r\n\r\n-c c.txt", "c.txt", "b<2"), `["a==1"] ["b<2"]`},
		{folder(requirementsFile, "\xff\xfea\x00\r\x00\n\x00"), `["a"] []`}, // as PowerShell saves what pip freezes
		{folder(requirementsFile, "-r requirements.txt"), "includes itself"},
		{folder(requirementsFile, "-r ../other.txt"), "has no file ../other.txt"},
		{folder(requirementsFile, "-e ."), "is on this machine"},
		{folder(projectFile, "[project\n"), "pyproject.toml:1"},
		{folder(projectFile, "[tool.poetry.dependencies]\npandas = '*'"), "does not list its dependencies"},
		{folder(projectFile, project+"[tool.uv.sources]\npandas = {path = '.'}"), "from [tool.uv.sources]"},
	} {
		r, err := readRequirements(test.job)
		if got := fmt.Sprintf("%q %q %v", r.packages, r.constraints, err); !strings.Contains(got, test.want) {
			t.Errorf("got %s, want %s", got, test.want)
		}
	}
}

func TestABundleCannotChooseWhereItsPackagesComeFrom(t *testing.T) {
	for line, plain := range map[string]bool{
		"pandas==3.1 --hash=sha256:00":   true,
		"--index-url https://a.example":  false,
		"--no-binary :all:":              false,
		"p @ https://a.example/p.tar.gz": false,
	} {
		if err := (&requirements{packages: []string{line}}).checkPlain(); (err == nil) != plain {
			t.Errorf("%s: %v", line, err)
		}
	}
}
