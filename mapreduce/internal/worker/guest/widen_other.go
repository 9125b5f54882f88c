//go:build !linux

package guest

import "os"

func widen(...*os.File) {}
