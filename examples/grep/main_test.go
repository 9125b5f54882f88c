package main

import (
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr/mrtest"
)

func TestGrep(t *testing.T) {
	c := mrtest.Case{
		Input:  mrtest.Files{"a.log": "ok\nERROR\tdisk\n", "b.log": "FATAL: fire\r\nno ERROR"},
		Params: map[string]string{"pattern": "^(ERROR|FATAL)"},
	}
	if got, err := mrtest.Run(grep, c); got.Output != "a.log\tERROR\tdisk\nb.log\tFATAL: fire\n" {
		t.Errorf("got %q, %v", got.Output, err)
	}
	for pattern, want := range map[string]string{"": "--param pattern", "(": "missing closing )"} {
		c.Params["pattern"] = pattern
		if _, err := mrtest.Run(grep, c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
