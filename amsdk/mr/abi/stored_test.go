package abi

import (
	"fmt"
	"os"
	"testing"
)

// everyFeature has each part of a plan that the first guests could set.
func everyFeature() Plan {
	key, value := Schema{{Name: "City", Kind: String}, {Name: "Open", Kind: Bool}}, Schema{{Kind: Uint}}
	rows := Source{
		Format: CSV, Input: "shops", Unsplit: true, Dialect: Dialect{Separator: ';', NoHeader: true, DecimalComma: true},
		Columns: Schema{
			{Name: "Staff", Kind: Int, Bits: 16, Optional: true},
			{Name: "Area", Kind: Float32},
			{Name: "Rent", Kind: Float64},
			{Name: "Logo", Kind: Bytes},
		},
	}
	return Plan{Stages: []Stage{
		{Name: "sample", Source: rows, Sink: Sink{Format: Sample}, Repeats: true, Key: key, Value: value},
		{Name: "map", Source: rows, Sink: Sink{Combine: Max, Partition: ByRange, Samples: []int{0}}, Key: key, Value: value},
		{
			Name: "write", Source: Source{From: []int{1}}, Sink: Sink{Format: TSV, Output: "largest", Header: true},
			Copies: true, Key: key, Value: value,
		},
		{Name: "count", Source: Source{Format: Range, Size: 1 << 40}, Sink: Sink{Format: JSONLines}, Key: key, Value: value},
	}}
}

// A bundle's module goes on sending the bytes of the version that it was built with.
func TestMessagesOfVersion1AreRead(t *testing.T) {
	data, err := os.ReadFile("testdata/format1/plan")
	if err != nil {
		t.Fatal(err)
	}
	plan, err := ParsePlan(data)
	if got, want := fmt.Sprintf("%+v", plan), fmt.Sprintf("%+v", everyFeature()); err != nil || got != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
	failure, err := ParseFailure([]byte("\x03\x00\x00\x00bad\x06\x00\x00\x00a.go:1\x01\x00\x00\x00k\x07\x00\x00\x00"))
	if want := (Failure{Message: "bad", Where: "a.go:1", Key: "k", Record: 7}); err != nil || failure != want {
		t.Errorf("got %+v, %v", failure, err)
	}
}
