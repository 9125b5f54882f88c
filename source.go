// Package bobbin carries the source files that "bobbin new" copies into a job,
// so that the job builds without this repository or a network. It is at the root
// because a package can embed only what lies below it.
package bobbin

import "embed"

// Source holds the job API, the starter job and the licence, at their paths in the repository.
//
//go:embed amsdk/mr examples/wordcount/main.go LICENSE
var Source embed.FS
