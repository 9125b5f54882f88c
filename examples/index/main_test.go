package main

import (
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr/mrtest"
)

func TestIndex(t *testing.T) {
	got, err := mrtest.Run(index, mrtest.Case{
		Input:     mrtest.Files{"a": "The cat, the CAT!\n", "b": "A cat and\nthe dog"},
		SideFiles: mrtest.Files{"common": "a and the"},
		Params:    map[string]string{"ignore": "common"},
	})
	want := `{"key":"cat","files":{"a":2,"b":1}}` + "\n" + `{"key":"dog","files":{"b":1}}` + "\n"
	if got.Output != want {
		t.Errorf("got %s%v\nwant %s", got.Output, err, want)
	}
}
