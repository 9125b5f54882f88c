package runcmd

import (
	"bytes"
	"errors"
	"io/fs"
	"path"
	"regexp"
	"strings"

	"github.com/bobbin-run/bobbin"
	"github.com/bobbin-run/bobbin/amsdk/python"
	"github.com/bobbin-run/bobbin/amsdk/rust"
)

var (
	rustStarter   = starter{main: "src/main.rs", files: besideSDK(rust.Starter, rust.SDK, "/target\n")}
	pythonStarter = starter{main: "main.py", files: besideSDK(python.Starter, python.SDK, "__pycache__\n/.venv\n")}
)

// ignoreFile is written only where there is none.
const ignoreFile = ".gitignore"

var notInPackageName = regexp.MustCompile(`[^a-z0-9]+`)

// besideSDK returns the files of a project that the repository keeps in a folder of its SDK. The copy has the SDK inside it instead.
func besideSDK(project, sdk fs.FS, ignored string) func(name string) (map[string][]byte, error) {
	return func(name string) (map[string][]byte, error) {
		// The prefix makes a name of any folder's, also of one that is a number or a keyword.
		name = strings.TrimSuffix(notInPackageName.ReplaceAllString("job-"+strings.ToLower(name), "-"), "-")
		licence, err := bobbin.Source.ReadFile("LICENSE")
		files := map[string][]byte{ignoreFile: []byte(ignored), sdkFolder + "/LICENSE": licence}
		return files, errors.Join(err,
			eachFile(sdk, func(name string, data []byte) { files[path.Join(sdkFolder, name)] = data }),
			eachFile(project, func(file string, data []byte) {
				if path.Ext(file) == ".toml" || path.Ext(file) == ".lock" {
					data = bytes.ReplaceAll(data, []byte(`"job-starter"`), []byte(`"`+name+`"`))
					data = bytes.ReplaceAll(data, []byte(`".."`), []byte(`"`+sdkFolder+`"`))
				}
				files[strings.TrimPrefix(file, "starter/")] = data
			}))
	}
}

func eachFile(from fs.FS, visit func(name string, data []byte)) error {
	return fs.WalkDir(from, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(from, name)
		visit(name, data)
		return err
	})
}
