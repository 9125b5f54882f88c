package opscmd

import (
	"testing"
	"time"
)

func TestTheTimesOfTheAuditCommand(t *testing.T) {
	now := time.Date(2026, 11, 2, 12, 0, 0, 0, time.FixedZone("east", 3600))
	for _, c := range []struct{ flag, text, want string }{
		{"--since", "90m", "2026-11-02T09:30:00Z"},
		{"--since", "2026-11-01", "2026-10-31T23:00:00Z"},
		{"--until", "2026-11-01", "2026-11-01T23:00:00Z"},
		{"--until", "2026-11-01 14:30", "2026-11-01T13:30:00Z"},
		{"--until", "2026-11-01T14:30:05.25Z", "2026-11-01T14:30:05.25Z"},
	} {
		got, err := parseBound(c.flag, c.text, now)
		if err != nil || got.AsTime().Format(time.RFC3339Nano) != c.want {
			t.Errorf("%s %s gave %v and %v, want %s", c.flag, c.text, got.AsTime(), err, c.want)
		}
	}
	if _, err := parseBound("--since", "1/11/2026", now); err == nil {
		t.Error("an ambiguous date was accepted")
	}
}
