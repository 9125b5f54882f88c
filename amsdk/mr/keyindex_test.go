package mr

import (
	"encoding/json"
	"reflect"
	"testing"
	"unsafe"

	"pgregory.net/rapid"
)

func TestKeyIndexNumbersEachKeyOnceAndGivesItBack(t *testing.T) {
	type key struct {
		Small  int8
		Flag   bool
		Day    Date
		First  string
		Second string
		Maybe  *int16
		Path   []string
		Last   uint16
	}
	text := rapid.StringOfN(rapid.RuneFrom([]rune("a\x00")), 0, 17, -1)
	keys := rapid.Custom(func(t *rapid.T) key {
		return key{
			rapid.Int8Range(-1, 0).Draw(t, ""), rapid.Bool().Draw(t, ""), Date(rapid.IntRange(-1, 0).Draw(t, "")),
			text.Draw(t, ""), text.Draw(t, ""), rapid.Ptr(rapid.Int16Range(0, 1), true).Draw(t, ""),
			rapid.SliceOfN(text, 1, 2).Draw(t, ""), rapid.Uint16().Draw(t, ""),
		}
	})
	c, problem := tryCodec("key", reflect.TypeFor[key](), fieldRules{isKey: true})
	if problem != "" {
		t.Fatal(problem)
	}
	x, held := newKeyIndex(c), new(row[key, struct{}])
	rapid.Check(t, func(t *rapid.T) {
		pool := rapid.SliceOfN(keys, 1, 100).Draw(t, "pool")
		var inOrder []key
		numbers := map[string]int{}
		for _, held.key = range rapid.SliceOfN(rapid.SampledFrom(pool), 0, 300).Draw(t, "keys") {
			name, _ := json.Marshal(held.key)
			if _, ok := numbers[string(name)]; !ok {
				numbers[string(name)], inOrder = len(inOrder), append(inOrder, held.key)
			}
			if got := x.number(unsafe.Pointer(&held.key)); got != numbers[string(name)] {
				t.Fatalf("%s has the number %d, want %d", name, got, numbers[string(name)])
			}
		}
		var drained []key
		x.drain(unsafe.Pointer(&held.key), func(int) { drained = append(drained, held.key) })
		if !reflect.DeepEqual(drained, inOrder) {
			t.Fatalf("got back %v, want %v", drained, inOrder)
		}
	})
}
