package resource

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Bytes is a size. It is a flag value and a YAML scalar.
type Bytes int64

// Sizes in powers of 1024.
const (
	KiB Bytes = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
	PiB
)

// CPU is processor time in thousandths of a core. It is a flag value and a
// YAML scalar, written in cores.
type CPU int64

// Core is one whole processor.
const Core CPU = 1000

// Bounds on one parsed quantity.
const (
	MaxBytes = PiB
	MaxCPU   = 100_000_000 * Core
)

// ParseBytes reads "512MiB", "2g", "1.5GB" or a plain number of bytes. Every
// unit is a power of 1024, as it is for Hadoop, the JVM and Docker.
func ParseBytes(s string) (Bytes, error) {
	text := strings.ToLower(strings.TrimSpace(s))
	digits := strings.TrimRight(text, "kmgtpib ")
	unit, known := byteUnits[strings.TrimSpace(text[len(digits):])]
	n, ok := parseDecimal(digits)
	if !ok || !known {
		return 0, fmt.Errorf("%q is not a size; write it like 512MiB, 2g or 2GB", s)
	}
	n *= float64(unit)
	if n > float64(MaxBytes) {
		return 0, fmt.Errorf("size %s is above the limit of %v", s, MaxBytes)
	}
	return Bytes(math.Round(n)), nil
}

var byteUnits = map[string]Bytes{
	"": 1, "b": 1,
	"k": KiB, "kb": KiB, "ki": KiB, "kib": KiB,
	"m": MiB, "mb": MiB, "mi": MiB, "mib": MiB,
	"g": GiB, "gb": GiB, "gi": GiB, "gib": GiB,
	"t": TiB, "tb": TiB, "ti": TiB, "tib": TiB,
	"p": PiB, "pb": PiB, "pi": PiB, "pib": PiB,
}

// ParseCPU reads a number of cores, such as "2" or "0.25".
func ParseCPU(s string) (CPU, error) {
	n, ok := parseDecimal(strings.TrimSpace(s))
	n *= float64(Core)
	switch {
	case !ok:
		return 0, fmt.Errorf("%q is not a number of cores; write it like 2 or 0.25", s)
	case n > float64(MaxCPU):
		return 0, fmt.Errorf("%s cores is above the limit of %v", s, MaxCPU)
	case n > 0 && n < 1:
		return 0, fmt.Errorf("%s cores is below the smallest step of 0.001", s)
	}
	return CPU(math.Round(n)), nil
}

// parseDecimal accepts digits and a point: no sign, exponent, NaN or infinity.
func parseDecimal(s string) (float64, bool) {
	n, err := strconv.ParseFloat(s, 64)
	return n, err == nil && strings.Trim(s, "0123456789.") == ""
}

// String rounds to two decimals of the largest unit that fits.
func (b Bytes) String() string {
	n, unit := float64(b), "B"
	for _, next := range []string{"KiB", "MiB", "GiB", "TiB", "PiB"} {
		if math.Abs(n) < 1024 {
			break
		}
		n, unit = n/1024, next
	}
	return strconv.FormatFloat(math.Round(n*100)/100, 'f', -1, 64) + unit
}

func (c CPU) String() string { return strconv.FormatFloat(float64(c)/float64(Core), 'f', -1, 64) }

// MarshalText is String where that is exact, and otherwise whole mebibytes or bytes.
func (b Bytes) MarshalText() ([]byte, error) {
	if back, err := ParseBytes(b.String()); err == nil && back == b {
		return []byte(b.String()), nil
	}
	if b%MiB == 0 {
		return append(strconv.AppendInt(nil, int64(b/MiB), 10), "MiB"...), nil
	}
	return append(strconv.AppendInt(nil, int64(b), 10), 'B'), nil
}

// MarshalText implements [encoding.TextMarshaler].
func (c CPU) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// MarshalYAML writes cores as a number.
func (c CPU) MarshalYAML() (any, error) { return float64(c) / float64(Core), nil }

// UnmarshalText reads a size that a program stored, in which a plain number is bytes.
func (b *Bytes) UnmarshalText(text []byte) (err error) {
	*b, err = ParseBytes(string(text))
	return err
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (c *CPU) UnmarshalText(text []byte) error { return c.Set(string(text)) }

// minWithoutUnit is the least size that people may write as a plain number of bytes.
// A smaller number is more likely a count of megabytes, as in Hadoop's settings.
const minWithoutUnit = 16 * MiB

// Set reads a size that a person wrote, in a flag or a YAML file. It implements pflag.Value.
func (b *Bytes) Set(s string) (err error) {
	s = strings.TrimSpace(s)
	if n, bare := parseDecimal(s); bare && n > 0 && n < float64(minWithoutUnit) {
		return fmt.Errorf("%s has no unit: write %[1]sMiB or %[1]sGiB, or %[1]sB if you mean bytes", s)
	}
	*b, err = ParseBytes(s)
	return err
}

// Set implements pflag.Value.
func (c *CPU) Set(s string) (err error) {
	*c, err = ParseCPU(s)
	return err
}

// Type implements pflag.Value.
func (*Bytes) Type() string { return "size" }

// Type implements pflag.Value.
func (*CPU) Type() string { return "cores" }

// A DataSize is a flag for a piece of data, of which a few bytes may well be meant. So it needs no unit.
type DataSize Bytes

// Set implements pflag.Value.
func (d *DataSize) Set(s string) error { return (*Bytes)(d).UnmarshalText([]byte(s)) }

// String is empty for zero, which leaves the choice to Bobbin.
func (d DataSize) String() string {
	if d == 0 {
		return ""
	}
	return Bytes(d).String()
}

// Type implements pflag.Value.
func (*DataSize) Type() string { return "size" }
