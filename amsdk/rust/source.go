// Package rust carries the Rust SDK, for "bobbin new" to copy.
package rust

import "embed"

// SDK holds the crate bobbin.
//
//go:embed Cargo.toml src
var SDK embed.FS

// Starter holds a project to edit, in the folder starter.
//
//go:embed starter/Cargo.toml starter/Cargo.lock starter/src
var Starter embed.FS
