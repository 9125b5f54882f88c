// Package version says which build of Bobbin is running.
package version

import (
	"cmp"
	"runtime"
	"runtime/debug"
)

// release is set by the linker in a release build.
var release string

// A Build describes the running program.
type Build struct {
	Version string `json:"version"`
	// Commit and Time are empty unless it was built in a git checkout.
	Commit   string `json:"commit"`
	Time     string `json:"time"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// Read describes the running program.
func Read() Build {
	build := Build{Version: release, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		build.Version = cmp.Or(release, info.Main.Version)
		for _, setting := range info.Settings {
			switch setting.Key {
			case "vcs.revision":
				build.Commit = setting.Value
			case "vcs.time":
				build.Time = setting.Value
			}
		}
	}
	build.Version = cmp.Or(build.Version, "(devel)")
	return build
}
