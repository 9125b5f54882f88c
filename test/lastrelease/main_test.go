//go:build slow || bench

package lastrelease

import (
	"testing"

	"github.com/bobbin-run/bobbin/test/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }

func buildRelease(t testing.TB) Release {
	t.Helper()
	release, err := Build(t.Context(), e2e.Repo("."), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return release
}
