package service

import (
	"errors"
	"testing"

	"github.com/bobbin-run/bobbin/rm/internal/refusal"
)

func TestEveryRefusalReachesTheCallerWithItsCodeAndMessage(t *testing.T) {
	for kind, want := range map[refusal.Kind]string{
		refusal.Invalid:     "invalid_argument: no",
		refusal.NotFound:    "not_found: no",
		refusal.Exists:      "already_exists: no",
		refusal.Forbidden:   "permission_denied: no",
		refusal.WrongState:  "failed_precondition: no",
		refusal.OverLimit:   "resource_exhausted: no",
		refusal.SessionOver: "aborted: no",
		refusal.Unavailable: "unavailable: no",
		refusal.Internal:    "internal: no",
	} {
		// An error may pass both the loop and the interceptor.
		if got := withCode(withCode(kind.Errorf("no"))).Error(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got := withCode(errors.New("other")); got.Error() != "other" || withCode(nil) != nil {
		t.Errorf("an error that is no refusal became %q, or nil became an error", got)
	}
}
