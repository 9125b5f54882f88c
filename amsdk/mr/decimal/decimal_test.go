package decimal

import (
	"bytes"
	"errors"
	"math/big"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var numbers = rapid.Custom(func(t *rapid.T) Decimal {
	digits := rapid.SampledFrom([]string{`[0-9]{1,3}`, `[0-9]{10,20}`, `[0-9]{1,38}`, `[19]0{0,37}`, `9{1,38}`}).Draw(t, "shape")
	d, err := Parse(rapid.StringMatching(`-?`+digits).Draw(t, "digits"))
	if err != nil {
		t.Fatal(err)
	}
	d.scale = rapid.OneOf(rapid.Int64Range(0, 8), rapid.Int64Range(0, MaxDigits)).Draw(t, "scale")
	return d
})

func exactly(d Decimal) *big.Rat {
	r, _ := new(big.Rat).SetString(d.String())
	return r
}

// fits reports whether a Decimal can hold r.
func fits(r *big.Rat) bool {
	scale, _ := r.FloatPrec()
	digits := strings.TrimLeft(strings.NewReplacer("-", "", ".", "").Replace(r.FloatString(scale)), "0")
	return scale <= MaxDigits && len(digits) <= MaxDigits
}

func checkResult(t *rapid.T, name string, want *big.Rat, compute func() Decimal) {
	defer func() {
		if failure := recover(); failure != nil && (failure != any(errTooLong) || fits(want)) {
			panic(failure)
		}
	}()
	if got := compute(); exactly(got).Cmp(want) != 0 || got.Digits() > MaxDigits {
		t.Errorf("%s gives %v, want %v", name, got, want.FloatString(76))
	}
}

func TestArithmeticIsExactOrPanics(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			d, e := numbers.Draw(t, "d"), numbers.Draw(t, "e")
			a, b := exactly(d), exactly(e)
			checkResult(t, "Add", new(big.Rat).Add(a, b), func() Decimal { return d.Add(e) })
			checkResult(t, "Sub", new(big.Rat).Sub(a, b), func() Decimal { return d.Sub(e) })
			checkResult(t, "Mul", new(big.Rat).Mul(a, b), func() Decimal { return d.Mul(e) })
			checkResult(t, "Trim", a, d.Trim)
			scale := rapid.IntRange(0, MaxDigits).Draw(t, "scale")
			if !e.IsZero() {
				rounded, _ := new(big.Rat).SetString(new(big.Rat).Quo(a, b).FloatString(scale))
				checkResult(t, "Div", rounded, func() Decimal { return d.Div(e, scale) })
			}
			if rescaled, ok := d.Rescale(scale); ok && (rescaled.Scale() != scale || exactly(rescaled).Cmp(a) != 0) {
				t.Errorf("%v at scale %d is %v", d, scale, rescaled)
			}
			if got := d.Cmp(e); got != a.Cmp(b) {
				t.Errorf("%v compares with %v as %d", d, e, got)
			}
			if want, _ := a.Float64(); d.Float64() != want {
				t.Errorf("%v as a float is %v", d, d.Float64())
			}
		}
	})
}

func TestEncodingKeepsValueScaleAndOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			d, e := numbers.Draw(t, "d"), numbers.Draw(t, "e")
			var a, b, trimmed [EncodedSize]byte
			d.Encode(a[:])
			e.Encode(b[:])
			d.Trim().Encode(trimmed[:])
			if back, ok := Decode(a[:]); !ok || back.String() != d.String() {
				t.Fatalf("%v comes back as %v", d, back)
			}
			if bytes.Compare(a[:OrderSize], b[:OrderSize]) != d.Cmp(e) || !bytes.Equal(a[:OrderSize], trimmed[:OrderSize]) {
				t.Fatalf("%v and %v are out of order", d, e)
			}
		}
	})
}

func TestASumIsExactWhateverItsPartialSums(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var sums [2]Sum
		short := numbers.Filter(func(d Decimal) bool { return d.Scale() < 15 })
		last := short.Draw(t, "last")
		for _, d := range rapid.SliceOf(short).Draw(t, "terms") {
			sums[0].Add(d)
			sums[1].Add(d.Neg())
		}
		sums[1].Add(last)
		sums[0].Merge(&sums[1])
		if total, ok := sums[0].Total(); !ok || !total.Equal(last) {
			t.Fatalf("got %v, want %v", total, last)
		}
	})
}

func TestASumThatIsLostSaysSo(t *testing.T) {
	var lost, merged Sum
	large, _ := Parse("9e37")
	for _, d := range []Decimal{large, New(1, MaxDigits), large.Neg()} {
		lost.Add(d)
	}
	merged.Merge(&lost)
	_, hasTotal := merged.Total()
	if _, hasFloat := merged.Float64(); hasTotal || hasFloat {
		t.Error("a partial sum of 76 digits gave a result")
	}
}

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"1.50": "1.50", "+.5": "0.5", "-0.0": "0.0", "7.": "7", "1.5e3": "1500", "15E-3": "0.015", "0e99": "0",
		"1." + strings.Repeat("0", 50): "1." + strings.Repeat("0", 37),
	} {
		if d, err := Parse(text); err != nil || d.String() != want {
			t.Errorf("%q gives %v, %v", text, d, err)
		}
	}
	for text, want := range map[string]error{
		"": ErrSyntax, ".": ErrSyntax, "1.2.3": ErrSyntax, "1e": ErrSyntax, "NaN": ErrSyntax, " 1": ErrSyntax,
		"1e38": ErrRange, "1e-39": ErrRange, "1e99999": ErrRange, strings.Repeat("9", 39): ErrRange, strings.Repeat("9", 200): ErrRange,
	} {
		if _, err := Parse(text); !errors.Is(err, want) {
			t.Errorf("%q gives %v, want %v", text, err, want)
		}
	}
}
