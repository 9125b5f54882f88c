//go:build !linux

package access

import "os"

func startWriteback(*os.File, int64, int64) {}
func dropCached(*os.File, int64)            {}
