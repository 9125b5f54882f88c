package aggregate

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/decimal"
)

// Finish appends the results of a state, as the fields of a value.
func (p *Program) Finish(dst, state []byte) ([]byte, error) {
	if len(state) < p.size {
		return nil, ErrMalformed
	}
	return p.finish(dst, state, false)
}

// FinishEmpty is Finish for a total over no records.
func (p *Program) FinishEmpty(dst []byte) ([]byte, error) {
	return p.finish(dst, make([]byte, p.size+4*p.texts), true)
}

func (p *Program) finish(dst, state []byte, empty bool) (_ []byte, err error) {
	for i := range p.results {
		r := &p.results[i]
		var values uint64
		if r.count.op == count {
			values = binary.LittleEndian.Uint64(r.count.in(state))
		}
		hasNone := r.Function != abi.CountOf && (empty || r.count.op == count && values == 0)
		switch {
		case hasNone && r.Result.Nullable:
			dst = append(dst, abi.Null)
		case hasNone && r.Function != abi.SumOf:
			err = fmt.Errorf("there is no value to take the %v of: make its field a pointer, which is then nil", r.Function)
		default:
			if r.Result.Nullable {
				dst = append(dst, abi.Present)
			}
			dst, err = p.appendResult(dst, state, r, values, i == len(p.results)-1)
		}
		if err != nil && r.Result.Name != "" && len(p.results) > 1 {
			return nil, fmt.Errorf("for the field %s, %w", r.Result.Name, err)
		} else if err != nil {
			return nil, err
		}
	}
	return dst, nil
}

func (p *Program) appendResult(dst, state []byte, r *result, values uint64, last bool) ([]byte, error) {
	switch r.Function {
	case abi.CountOf:
		return appendInteger(dst, &r.Result, 0, values)
	case abi.SumOf:
		return r.appendSum(dst, r.value.in(state))
	case abi.MeanOf:
		return r.appendMean(dst, r.value.in(state), float64(values))
	}
	if !r.value.op.isForText() {
		return append(dst, r.value.in(state)[1:]...), nil
	}
	t, ok := p.heldText(state, r.value.offset)
	switch {
	case !ok:
		return nil, ErrMalformed
	case last:
		return append(dst, t.data...), nil
	}
	return abi.AppendEscaped(dst, t.data), nil
}

var errLongSum = errors.New("the sum has more than 38 digits: Round the values, or emit them as float64")

func (r *result) appendSum(dst, sum []byte) ([]byte, error) {
	switch r.value.op {
	case sumFloats:
		return r.appendMean(dst, sum, 1)
	case sumDecimals:
		total, ok := (*decimal.Sum)(sum).Total()
		if !ok {
			return nil, errLongSum
		}
		return abi.AppendDecimal(dst, total), nil
	}
	high, low := (*int128)(sum).parts()
	return appendInteger(dst, &r.Result, high, low)
}

func appendInteger(dst []byte, f *abi.Field, high, low uint64) ([]byte, error) {
	if f.Kind == abi.Int {
		high, low = high-uint64(int64(low)>>63), low^abi.SignBit
	}
	return binary.BigEndian.AppendUint64(dst, low), f.CheckSum(low, int64(high))
}

func (r *result) appendMean(dst, sum []byte, count float64) ([]byte, error) {
	var mean float64
	var ok bool
	switch r.value.op {
	case sumFloats:
		if mean, ok = (*floatSum)(sum).over(count); !ok {
			return nil, errors.New("the sum does not fit in float64: emit the values in larger units")
		}
	case sumDecimals:
		if mean, ok = (*decimal.Sum)(sum).Float64(); !ok {
			return nil, errLongSum
		}
		mean /= count
	default:
		high, low := (*int128)(sum).parts()
		mantissa, exponent := nearestFloat([]uint64{low, high})
		mean = math.Ldexp(mantissa/count, exponent)
	}
	if r.Result.Kind == abi.Float32 {
		narrow := float64(float32(mean))
		if math.IsInf(narrow, 0) && !math.IsInf(mean, 0) {
			return nil, fmt.Errorf("the %v does not fit in float32: emit the values as float64", r.Function)
		}
		mean = narrow
	}
	return binary.BigEndian.AppendUint64(dst, abi.FloatBits(mean)), nil
}
