package protocol

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/resource"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

const (
	// MaxSecret bounds a secret's value.
	MaxSecret = 64 * resource.KiB
	// MaxSecretUses bounds the secrets of one application.
	MaxSecretUses = 32

	maxSecretVariable = 128
)

// SecretVariable is the variable that a secret has unless its user names another: DB_PASSWORD for db-password.
func SecretVariable(name string) string {
	return strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(name))
}

// ParseSecretUse reads NAME, NAME:env=VARIABLE, NAME:file or NAME:file=VARIABLE.
// No error repeats the text, which may be a value that was given by mistake.
func ParseSecretUse(text string) (*pb.SecretUse, error) {
	name, options, _ := strings.Cut(text, ":")
	form, variable, _ := strings.Cut(options, "=")
	if ids.CheckName("secret", name) != nil || form != "" && form != "env" && form != "file" {
		return nil, errors.New("name a secret as NAME, NAME:env=VARIABLE, NAME:file or NAME:file=VARIABLE; " +
			"its value is stored with `bobbin secret set NAME`")
	}
	usual := SecretVariable(name)
	if form == "file" {
		usual += "_FILE"
	}
	use := &pb.SecretUse{Name: name, Variable: cmp.Or(variable, usual), File: form == "file"}
	return use, checkSecretUse(use)
}

func checkSecretUse(use *pb.SecretUse) error {
	if err := ids.CheckName("secret", use.GetName()); err != nil {
		return err
	}
	const letters, digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_", "0123456789"
	variable := use.GetVariable()
	wellFormed := variable != "" && strings.Trim(variable, letters+digits) == "" && strings.Contains(letters, variable[:1])
	if !wellFormed || len(variable) > maxSecretVariable || strings.HasPrefix(variable, "BOBBIN_") {
		return fmt.Errorf("the variable for secret %s must be up to %d letters, digits and underscores, "+
			"and not start with a digit or BOBBIN_: choose one with %[1]s:env=VARIABLE or %[1]s:file=VARIABLE",
			use.GetName(), maxSecretVariable)
	}
	return nil
}

// CheckSecretUses checks the secrets that a submission names.
func CheckSecretUses(uses []*pb.SecretUse) error {
	if len(uses) > MaxSecretUses {
		return fmt.Errorf("an application may have at most %d secrets", MaxSecretUses)
	}
	taken := map[string]bool{}
	for _, use := range uses {
		if err := checkSecretUse(use); err != nil {
			return err
		}
		if taken[use.GetVariable()] {
			return fmt.Errorf("the variable %s is given a secret twice", use.GetVariable())
		}
		taken[use.GetVariable()] = true
	}
	return nil
}

// EditText passes the strings in a message, at any depth, through edit. It leaves alone
// maps, and the fields that identify something and hold none of a task's own words.
func EditText(message proto.Message, edit func(string) string) {
	m := message.ProtoReflect()
	apply := func(field protoreflect.FieldDescriptor, value protoreflect.Value) protoreflect.Value {
		switch field.Kind() {
		case protoreflect.StringKind:
			return protoreflect.ValueOfString(strings.ToValidUTF8(edit(value.String()), "\uFFFD"))
		case protoreflect.MessageKind:
			EditText(value.Message().Interface(), edit)
		default:
		}
		return value
	}
	for field, value := range m.Range {
		switch name := field.Name(); {
		case field.IsMap(), name == "result", name == "container_id", name == "node":
		case field.IsList():
			for i := range value.List().Len() {
				value.List().Set(i, apply(field, value.List().Get(i)))
			}
		default:
			m.Set(field, apply(field, value))
		}
	}
}
