package mr

import (
	"cmp"
	"encoding/binary"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

// Where has a table's rows read only if one of their columns passes a test. Several calls must all hold.
//
//	job.Input().Where("day", ">=", mr.NewDate(2026, 3, 1)).Where("country", "in", "FR", "DE")
//
// The tests are =, !=, <, <=, >, >=, "in", "not in", "is null" and "is not null". A null passes only
// "is null". The column must be a field of the struct that is read, and the values must be of that field's kind.
// A date or a decimal may also be given as a string, and the values of "in" as a slice.
//
// Unlike [Filter], Where runs in native code, and passes over whole folders and row groups.
func (in Input) Where(column, test string, values ...any) Input {
	in.where = append(slices.Clip(in.where), condition{newStep(in.job, "Where"), column, test, values})
	return in
}

type condition struct {
	step
	column, test string
	values       []any
}

func (w condition) resolve(columns abi.Schema, record reflect.Type, rules fieldRules) (c abi.Condition) {
	c.Column = slices.IndexFunc(columns, func(f abi.Field) bool { return f.Name == w.column })
	if f, ok := record.FieldByName(w.column); ok && c.Column < 0 { // by its name in Go
		name, _, _ := strings.Cut(rules.tagOf(f), ",")
		c.Column = slices.IndexFunc(columns, func(column abi.Field) bool { return column.Name == name })
	}
	if c.Column < 0 {
		c.Column = findColumn(w.step, "Where", columns, w.column)
	}
	field, values := &columns[c.Column], w.values
	count := 1
	switch test := strings.ToLower(w.test); test {
	case "=", "==":
		c.Test = abi.In
	case "!=", "<>":
		c.Test = abi.NotIn
	default:
		for c.Test = abi.In; c.Test.String() != test; c.Test++ {
			if c.Test == abi.IsNotNull {
				w.fail("Where has no test " + strconv.Quote(w.test) +
					`: use =, !=, <, <=, >, >=, "in", "not in", "is null" or "is not null"`)
			}
		}
		if c.Test <= abi.NotIn {
			values = spread(values)
			count = len(values)
		} else if c.Test >= abi.IsNull {
			count = 0
		}
	}
	if len(values) != count || count > abi.MaxConditionValues {
		w.fail("Where cannot take " + strconv.Itoa(len(values)) + " values for the test " + w.test +
			`: "in" takes up to 10,000, and mr.SemiJoin any number`)
	}
	for _, value := range values {
		if value == nil {
			w.fail(`Where cannot compare a column with nil: use the test "is null"`)
		}
		encoded, ok := encodeLiteral(field.Kind, value)
		if !ok {
			text := cmp.Or(numberText(reflect.ValueOf(value)), describe(value))
			w.fail("Where cannot compare the " + field.Kind.String() + " column " + field.Name + " with " + text)
		}
		c.Values = append(c.Values, encoded)
	}
	slices.SortFunc(c.Values, field.Kind.Compare)
	return c
}

// findColumn returns the position of a column, or fails the step with the names that there are.
func findColumn(s step, who string, columns abi.Schema, name string) int {
	var names []string
	for _, f := range columns {
		names = append(names, f.Name)
	}
	i := slices.Index(names, name)
	if i < 0 {
		i = slices.IndexFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
	}
	if i < 0 {
		s.fail(who + " names the column " + strconv.Quote(name) + ", and the records have only " + strings.Join(names, ", "))
	}
	return i
}

// spread replaces each slice of values with its elements.
func spread(values []any) (all []any) {
	for _, value := range values {
		if list := reflect.ValueOf(value); list.Kind() == reflect.Slice && kindOf(list.Type()) == abi.List {
			for i := range list.Len() {
				all = append(all, list.Index(i).Interface())
			}
		} else {
			all = append(all, value)
		}
	}
	return all
}

// encodeLiteral encodes a value for a column of the given kind. It reports false if it cannot be one of that column.
func encodeLiteral(column abi.Kind, value any) ([]byte, bool) {
	v := reflect.ValueOf(value)
	word := func(bits uint64) []byte { return binary.BigEndian.AppendUint64(nil, bits) }
	switch kind := kindOf(v.Type()); {
	case kind == abi.String && column == abi.Date:
		date, err := ParseDate(v.String())
		return word(uint64(date) ^ abi.SignBit), err == nil
	case kind == abi.String && column.IsText():
		return []byte(v.String()), true
	case kind == abi.Bytes && column.IsText():
		text := make([]byte, v.Len())
		reflect.Copy(reflect.ValueOf(text), v)
		return text, true
	case kind == abi.Bool && column == abi.Bool:
		if v.Bool() {
			return []byte{1}, true
		}
		return []byte{0}, true
	case kind == abi.Date && column == abi.Date:
		return word(uint64(v.Int()) ^ abi.SignBit), true
	case kind == abi.Date && column == abi.Time:
		return abi.AppendTime(nil, v.Int()*secondsInDay, 0), true
	case kind == abi.Time && column == abi.Time:
		t := v.Convert(reflect.TypeFor[time.Time]()).Interface().(time.Time)
		return abi.AppendTime(nil, t.Unix(), t.Nanosecond()), true
	case kind == abi.String && column != abi.Decimal:
		return nil, false
	}
	return encodeNumber(column, numberText(v))
}

// numberText returns the digits of any kind of number, and else nothing.
func numberText(v reflect.Value) string {
	switch kindOf(v.Type()) {
	case abi.String:
		return v.String()
	case abi.Int:
		return strconv.FormatInt(v.Int(), 10)
	case abi.Uint:
		return strconv.FormatUint(v.Uint(), 10)
	case abi.Float32, abi.Float64:
		return strconv.FormatFloat(v.Float(), 'f', -1, v.Type().Bits())
	case abi.Decimal:
		return v.Convert(reflect.TypeFor[Decimal]()).Interface().(Decimal).String()
	}
	return ""
}

func encodeNumber(column abi.Kind, text string) ([]byte, bool) {
	switch column {
	case abi.Int:
		n, err := strconv.ParseInt(text, 10, 64)
		return binary.BigEndian.AppendUint64(nil, uint64(n)^abi.SignBit), err == nil
	case abi.Uint:
		n, err := strconv.ParseUint(text, 10, 64)
		return binary.BigEndian.AppendUint64(nil, n), err == nil
	case abi.Float64, abi.Float32:
		size := 64
		if column == abi.Float32 {
			size = 32
		}
		f, err := strconv.ParseFloat(text, size)
		return binary.BigEndian.AppendUint64(nil, abi.KeyFloatBits(f)), err == nil
	case abi.Decimal:
		d, err := ParseDecimal(text)
		return abi.AppendDecimal(nil, d), err == nil
	}
	return nil, false
}
