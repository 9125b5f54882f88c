// Package refusal is how the ResourceManager's inner packages say why a request was not carried
// out. It knows no transport: the service turns each [Kind] into a code on the wire.
package refusal

import (
	"errors"
	"fmt"
)

// A Kind tells a caller what to do about a refusal. The zero Kind is that of any other error.
type Kind int

// The kinds of refusal.
const (
	Invalid     Kind = iota + 1 // the request is wrong in itself
	NotFound                    // it names something that does not exist
	Exists                      // it would create something that exists
	Forbidden                   // the caller lacks the right
	WrongState                  // it cannot be done in the present state
	OverLimit                   // it would pass a limit or a quota
	SessionOver                 // the caller must register again
	Unavailable                 // the same request may succeed later
	Internal                    // the ResourceManager itself has failed
)

type refusal struct {
	kind  Kind
	cause error
}

func (r *refusal) Error() string { return r.cause.Error() }
func (r *refusal) Unwrap() error { return r.cause }

// Errorf returns a refusal of this kind, with a message as from [fmt.Errorf].
func (k Kind) Errorf(format string, args ...any) error { return k.Wrap(fmt.Errorf(format, args...)) }

// Wrap returns err as a refusal of this kind, or nil if err is nil.
func (k Kind) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return &refusal{k, err}
}

// KindOf returns the kind of the outermost refusal in err's chain, or zero if there is none.
func KindOf(err error) Kind {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.kind
	}
	return 0
}
