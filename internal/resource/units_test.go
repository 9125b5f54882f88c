package resource

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestParseBytes(t *testing.T) {
	for text, want := range map[string]Bytes{
		"0": 0, "17": 17, "512MiB": 512 * MiB, "2g": 2 * GiB, "2GB": 2 * GiB, " 1.5 Gi ": 1536 * MiB, "20kB": 20 * KiB,
	} {
		if got, err := ParseBytes(text); err != nil || got != want {
			t.Errorf("ParseBytes(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "MiB", "-1", "1e3", "NaN", "1,5g", "2gg", "1.2.3", "2PiB", "12 bytes"} {
		if got, err := ParseBytes(text); err == nil {
			t.Errorf("ParseBytes(%q) = %d, want an error", text, got)
		}
	}
}

func TestParseCPU(t *testing.T) {
	for text, want := range map[string]CPU{"0": 0, "2": 2000, "0.25": 250, ".001": 1} {
		if got, err := ParseCPU(text); err != nil || got != want {
			t.Errorf("ParseCPU(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "-1", "Inf", "500m", "0,5", "0.0001", "1000000000"} {
		if got, err := ParseCPU(text); err == nil {
			t.Errorf("ParseCPU(%q) = %d, want an error", text, got)
		}
	}
}

func TestSizesSurviveWriting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := Bytes(rapid.Int64Range(0, int64(MaxBytes)).Draw(t, "size"))
		text, _ := want.MarshalText()
		var got Bytes
		if err := got.Set(string(text)); err != nil || got != want {
			t.Fatalf("%d was written as %s and read as %d, %v", want, text, got, err)
		}
	})
}

func TestResourceString(t *testing.T) {
	r := Resource{Memory: 1536 * MiB, CPU: 250, Named: map[string]int64{"gpu": 2, "fpga": 0}}
	if got, want := r.String(), "1.5GiB, 0.25 CPU, 2 gpu"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSizesAreWrittenExactlyAndReadably(t *testing.T) {
	for size, want := range map[Bytes]string{4 * GiB: "4GiB", 10_000 * MiB: "10000MiB", GiB + 1: "1073741825B"} {
		if text, err := size.MarshalText(); err != nil || string(text) != want {
			t.Errorf("got %s, %v, want %s", text, err, want)
		}
	}
}

func TestOnlyStoredSizesMayBeSmallWithoutAUnit(t *testing.T) {
	var size Bytes
	for _, text := range []string{"512", " 4096", "1.5", "2097152"} {
		if err := size.Set(text); err == nil || !strings.Contains(err.Error(), "has no unit") {
			t.Errorf("%q gave %v, %v", text, size, err)
		}
	}
	for text, want := range map[string]Bytes{"0": 0, "512B": 512, "134217728": 128 * MiB} {
		if err := size.Set(text); err != nil || size != want {
			t.Errorf("%q gave %v, %v", text, size, err)
		}
	}
	if err := size.UnmarshalText([]byte("1777")); err != nil || size != 1777 {
		t.Errorf("a stored size became %v, %v", size, err)
	}
}
