//go:build !linux

package cli

import "runtime/debug"

func shedStartUp() { debug.FreeOSMemory() }
