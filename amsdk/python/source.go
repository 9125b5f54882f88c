// Package python carries the Python SDK, for a bundle to hold and for "bobbin new" to copy.
package python

import "embed"

// SDK holds the folder bobbin, which is the package, and the files that let pip install it.
//
//go:embed bobbin/*.py bobbin/py.typed pyproject.toml
var SDK embed.FS

// Starter holds a project to edit, in the folder starter.
//
//go:embed starter/*.py starter/pyproject.toml
var Starter embed.FS
