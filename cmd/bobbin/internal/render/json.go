package render

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// A Document is a JSON object that is also read by people: its keys are sorted,
// except that those in leadingKeys come first.
type Document map[string]any

var leadingKeys = []string{"id", "name", "role", "node", "user", "queue", "state", "final_status", "reason", "exit_code", "diagnostics"}

func (d Document) MarshalJSON() ([]byte, error) {
	rank := func(key string) int {
		if i := slices.Index(leadingKeys, key); i >= 0 {
			return i
		}
		return len(leadingKeys)
	}
	keys := slices.SortedFunc(maps.Keys(d), func(a, b string) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b)) })
	out := bytes.NewBufferString("{")
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	for i, key := range keys {
		if i > 0 {
			out.WriteByte(',')
		}
		fmt.Fprintf(out, "%q:", key) // keys are identifiers
		if err := encoder.Encode(d[key]); err != nil {
			return nil, err
		}
	}
	return append(out.Bytes(), '}'), nil
}

// Object returns a message as scripts want it, which protojson does not: with
// every field present, integers as numbers, and states in YARN's short spelling.
func Object(m proto.Message) Document {
	message, fields := m.ProtoReflect(), Document{}
	for i, all := 0, message.Descriptor().Fields(); i < all.Len(); i++ {
		field := all.Get(i)
		fields[string(field.Name())] = fieldValue(field, message.Get(field))
	}
	return fields
}

// Objects is [Object] for a list. It is never nil, so that an empty list prints as [].
func Objects[M proto.Message](messages []M) []any {
	list := make([]any, len(messages))
	for i, m := range messages {
		list[i] = Object(m)
	}
	return list
}

func fieldValue(field protoreflect.FieldDescriptor, value protoreflect.Value) any {
	switch {
	case field.IsList():
		list := make([]any, value.List().Len())
		for i := range list {
			list[i] = singleValue(field, value.List().Get(i))
		}
		return list
	case field.IsMap():
		entries := map[string]any{}
		for key, v := range value.Map().Range {
			entries[key.String()] = singleValue(field.MapValue(), v)
		}
		return entries
	}
	return singleValue(field, value)
}

func singleValue(field protoreflect.FieldDescriptor, value protoreflect.Value) any {
	switch field.Kind() {
	case protoreflect.EnumKind:
		return shortName(field.Enum(), value.Enum())
	case protoreflect.MessageKind:
		switch m := value.Message().Interface().(type) {
		case *timestamppb.Timestamp:
			if m == nil {
				return nil
			}
			return m.AsTime()
		default:
			return Object(m)
		}
	}
	return value.Interface()
}

type enum = protoreflect.Enum

// EnumName returns RUNNING for NODE_STATE_RUNNING, and nothing for an unspecified value.
func EnumName(e enum) string { return shortName(e.Descriptor(), e.Number()) }

func shortName(e protoreflect.EnumDescriptor, number protoreflect.EnumNumber) string {
	value := e.Values().ByNumber(number)
	switch {
	case number == 0:
		return ""
	case value == nil: // from a newer cluster
		return "UNKNOWN"
	}
	prefix := strings.TrimSuffix(string(e.Values().ByNumber(0).Name()), "UNSPECIFIED")
	return strings.TrimPrefix(string(value.Name()), prefix)
}

// Lower is [EnumName] in lower case.
func Lower(e enum) string { return strings.ToLower(EnumName(e)) }
