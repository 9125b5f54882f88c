package registry

import (
	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/rm/internal/state"
)

// Reseal replaces each encrypted record by what reseal returns for it, unless that is nil.
func (r *Registry) Reseal(reseal func(sealed, owner []byte) []byte) error {
	return changeEach(r, &r.credentials, func(key string, row *state.Credential) bool {
		row.Sealed = reseal(row.Sealed, []byte(key))
		return row.Sealed != nil
	})
}

// changeEach hands a copy of each row to change, and stores those for which it returns true.
// Other writers get their turn between rows.
func changeEach[M proto.Message](r *Registry, t *table[M], change func(key string, row M) bool) error {
	changeOne := func(key string) error {
		defer r.writeForTenant()()
		if row := t.draft(key); change(key, row) {
			return t.put(key, row)
		}
		return nil
	}
	for key := range t.all() {
		if err := changeOne(key); err != nil {
			return err
		}
	}
	return nil
}
