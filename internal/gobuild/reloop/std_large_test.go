//go:build large

package reloop

import "testing"

func TestMoreOfTheStandardLibrary(t *testing.T) {
	runGosTests(t, "time", "compress/flate", "math/big", "text/template")
}
