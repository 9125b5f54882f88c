package runcmd

import (
	"cmp"
	"fmt"
	"os"

	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/frameworks/appspec"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/mapreduce"
)

// checkOverwrite refuses to replace an output that, as this machine sees it, holds anything that the
// job uses. The master does the same for the inputs that it reads in place, but cannot for what is uploaded.
func (f *jobFlags) checkOverwrite(code []string) error {
	if !f.Spec.Overwrite || f.Spec.Explain || storage.IsURL(f.Spec.Output) {
		return nil
	}
	if _, err := os.Stat(f.Spec.Output); err != nil {
		return nil //nolint:nilerr // Nothing that this process can reach is replaced.
	}
	var sideFiles, sources []mapreduce.Input
	for _, entry := range f.files {
		sideFiles = append(sideFiles, selectLocal(appspec.ParseFile("", entry).Source, "{*,.*,_*}"))
	}
	for _, path := range code {
		// Only the top of a folder, since it is common to keep a job's output below its source.
		sources = append(sources, selectLocal(path, "{*.go,go.mod}"))
	}
	check := func(role string, inputs []mapreduce.Input) error {
		return mapreduce.CheckOverwrite(storage.Local{}, f.Spec.Output, role, filesHere(inputs))
	}
	return cmp.Or(check("input", f.Spec.Selected()), check("side file", sideFiles), check("job's own file", sources))
}

// checkReplaceable fails for an output that a commit would replace in a way that hides the results.
// A symbolic link would be replaced itself, and leave the old results in the folder that it led to.
// The working folder would be replaced under the user's shell, which would then show nothing in it.
func checkReplaceable(output string) error {
	if target, err := os.Readlink(output); err == nil {
		return fmt.Errorf("output %s is a symbolic link to %s: name that folder itself, or remove the link", output, target)
	}
	there, thereErr := os.Stat(output)
	here, hereErr := os.Stat(".")
	if thereErr == nil && hereErr == nil && os.SameFile(there, here) {
		return fmt.Errorf("output %s is the working folder, and a job makes its output anew: "+
			"name a new folder inside it, or run the command from elsewhere", output)
	}
	return nil
}

// selectLocal selects a file, or what a pattern matches in a folder.
func selectLocal(path, pattern string) mapreduce.Input {
	if absolute, err := command.Absolute("", path); err == nil {
		path = absolute
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		pattern = ""
	}
	return mapreduce.Input{Path: path, Pattern: pattern}
}

// filesHere returns as many of the inputs' files as this process can find. Whatever reads them later reports the rest.
func filesHere(inputs []mapreduce.Input) (all []mapreduce.InputFile) {
	for _, input := range inputs {
		if !storage.IsURL(input.Path) {
			files, _ := mapreduce.WalkInputs(storage.Local{}, []mapreduce.Input{input})
			all = append(all, files...)
		}
	}
	return all
}
