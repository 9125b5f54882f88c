// Package bobbin carries the source files that "bobbin new" copies into a job,
// so that the job builds without this repository or a network. It is at the root
// because a package can embed only what lies below it.
package bobbin

import "embed"

// Source holds the job API, the starter job and the licence, at their paths in the repository.
//
//go:embed amsdk/mr examples/wordcount/main.go LICENSE
var Source embed.FS

// MasterSource holds the SDK for masters with all that it imports from this
// module, the starter master and the licence.
//
//go:embed amsdk/*.go amsdk/client amsdk/internal/link amsdk/amtest examples/sweep/main.go LICENSE
//go:embed internal/atomicfile internal/auth internal/config internal/door/*.go
//go:embed internal/gobuild/*.go internal/gobuild/reloop/*.go internal/wasmfile
//go:embed internal/ids internal/mux internal/protocol internal/resource internal/retry internal/rpc internal/storage/*.go
//go:embed internal/tempdir internal/upload
//go:embed proto/bobbin/v1/*.go proto/bobbin/v1/bobbinv1connect
var MasterSource embed.FS

// GoMod and GoSum give the versions and the checksums of the SDK's dependencies.
var (
	//go:embed go.mod
	GoMod string
	//go:embed go.sum
	GoSum string
)
