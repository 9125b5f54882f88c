//go:build slow

package core

// This only changes the default: flags are parsed later.
func init() { *seeds = 300 }
