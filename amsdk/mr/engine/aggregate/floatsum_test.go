package aggregate

import (
	"math"
	"math/big"
	"testing"

	"pgregory.net/rapid"
)

func sumOf(terms []float64) *floatSum {
	var s floatSum
	for _, f := range terms {
		s.add(f)
	}
	return &s
}

func TestASumOfFloatsDoesNotDependOnOrderOrGrouping(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		terms := rapid.SliceOf(rapid.Float64()).Draw(t, "terms")
		shuffled, cut := rapid.Permutation(terms).Draw(t, "order"), rapid.IntRange(0, len(terms)).Draw(t, "cut")
		merged := sumOf(shuffled[:cut])
		merged.merge(sumOf(shuffled[cut:]))
		if *merged != *sumOf(terms) {
			t.Fatal("the states differ")
		}
	})
}

func TestASumOfFloatsIsExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		least := rapid.IntRange(-1100, 880).Draw(t, "least exponent")
		var terms []float64
		exact := new(big.Float).SetPrec(4000)
		for _, n := range rapid.SliceOf(rapid.Int64Range(1<<52, 1<<53)).Draw(t, "mantissas") {
			f := math.Ldexp(float64(n*rapid.SampledFrom([]int64{-1, 1}).Draw(t, "sign")), least+rapid.IntRange(0, 73).Draw(t, "exponent"))
			terms = append(terms, f)
			exact.Add(exact, big.NewFloat(f))
		}
		want, _ := exact.Float64()
		if got, ok := sumOf(terms).over(1); got != want || !ok {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestSumsAtTheEndsOfTheRange(t *testing.T) {
	const most = math.MaxFloat64
	if got, ok := sumOf([]float64{most, most, -most}).over(1); got != most || !ok {
		t.Errorf("a partial sum that is too large gives %v", got)
	}
	if got, ok := sumOf([]float64{most, most}).over(2); got != most || !ok {
		t.Errorf("the mean is %v", got)
	}
	if _, ok := sumOf([]float64{most, most}).over(1); ok {
		t.Error("a sum that is too large passes")
	}
	if got, _ := sumOf([]float64{math.Inf(-1), 1}).over(1); !math.IsInf(got, -1) {
		t.Errorf("an infinite term gives %v", got)
	}
	if got, _ := sumOf([]float64{math.Inf(-1), math.Inf(1)}).over(1); !math.IsNaN(got) {
		t.Errorf("both infinities give %v", got)
	}
}
