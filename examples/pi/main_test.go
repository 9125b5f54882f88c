package main

import (
	"fmt"
	"math"
	"testing"

	"github.com/bobbin-run/bobbin/amsdk/mr/mrtest"
)

func TestPi(t *testing.T) {
	got, err := mrtest.Run(pi, mrtest.Case{Params: map[string]string{"thousands": "100"}})
	if err != nil {
		t.Fatal(err)
	}
	var estimate float64
	if _, err := fmt.Sscanf(got.Output, "pi\t%g\n", &estimate); err != nil || math.Abs(estimate-math.Pi) > 0.001 {
		t.Errorf("got %q, %v", got.Output, err)
	}
}
