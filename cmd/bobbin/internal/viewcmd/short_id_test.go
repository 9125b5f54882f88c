package viewcmd

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestShortIDs(t *testing.T) {
	all := []string{
		"application_1700_0001", "application_1800_0001",
		"application_1800_0007", "application_1800_0017", "application_1800_10007",
	}
	for short, want := range map[string]string{
		"7":                     "application_1800_0007",
		"0017":                  "application_1800_0017",
		"10007":                 "application_1800_10007",
		"700_1":                 "application_1700_0001",
		"application_1800_0001": "application_1800_0001",
		"1":                     "could be application_1700_0001 or application_1800_0001",
		"00_0001":               "could be",
		"8":                     "none",
		"0":                     "none",
		"1700_7":                "none",
	} {
		if got := fmt.Sprint(expandAmong(short, all, errors.New("none"))); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", short, got, want)
		}
	}
}
