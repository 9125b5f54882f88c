package registry

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/rm/internal/refusal"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

// ownedTables are the tables whose keys start with a user's name and a slash. Every such table
// must be listed here, or its rows would pass to the next user of that name.
func (r *Registry) ownedTables() []ownedTable {
	return []ownedTable{&r.uploads, &r.bundles, &r.credentials}
}

type ownedTable interface{ removeOwnedBy(user string) error }

func (t *table[M]) removeOwnedBy(user string) error {
	var keys []string
	for key := range t.all() {
		if strings.HasPrefix(key, user+"/") {
			keys = append(keys, key)
		}
	}
	return t.remove(keys...)
}

func (r *Registry) removeOwnedBy(user string) error {
	for _, t := range r.ownedTables() {
		if err := t.removeOwnedBy(user); err != nil {
			return err
		}
	}
	return nil
}

// checkActive refuses a user who was revoked or removed while their call was under way. What the
// call stored would otherwise pass to the next user of that name. It needs r.writing.
func (r *Registry) checkActive(name string) error {
	if user := r.users.get(name).GetUser(); user == nil || user.Revoked {
		return refusal.Forbidden.Errorf("user %s has been revoked", name)
	}
	return nil
}

// RemoveUser deletes a revoked user, all that they own, and their entries in the ACLs that were set
// by command. lastApplication is the number of the cluster's newest application. The user's own
// record goes last, so a removal that fails halfway leaves the name taken, and can be repeated.
func (r *Registry) RemoveUser(name string, lastApplication int64) error {
	r.writing.Lock()
	defer r.writing.Unlock()
	record := r.users.get(name)
	if !record.GetUser().GetRevoked() {
		return refusal.WrongState.Errorf("someone else has changed user %s meanwhile; see: bobbin admin user list", name)
	}
	if err := r.removeOwnedBy(name); err != nil {
		return err
	}
	for _, path := range r.queuesThatList(name) {
		rules := r.queues.draft(path)
		for _, acl := range []*state.ACL{rules.Submit, rules.Administer} {
			if acl != nil { // one that becomes empty stays, since a queue without a list is open to all
				acl.Entries = slices.DeleteFunc(acl.Entries, func(entry string) bool { return entry == name })
			}
		}
		if err := r.queues.put(path, rules); err != nil {
			return err
		}
	}
	removed := &state.RemovedUser{LastApplication: lastApplication, Count: r.removed.get(name).GetCount() + 1}
	if err := r.removed.put(name, removed); err != nil {
		return err
	}
	return r.users.remove(name)
}

// queuesThatList returns the queues in whose ACLs a command has put a user's name.
func (r *Registry) queuesThatList(name string) (paths []string) {
	for path, rules := range r.queues.all() {
		if slices.Contains(rules.Submit.GetEntries(), name) || slices.Contains(rules.Administer.GetEntries(), name) {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

// RemovedAfter returns the number of the last application in which a name means a user who has
// been removed. It is zero if no user of that name ever was.
func (r *Registry) RemovedAfter(name string) int64 { return r.removed.get(name).GetLastApplication() }

// UniqueName tells the present user of a name from removed ones, for identities outside the
// cluster, whose files stay. It is the name itself for the first, and like "ana+2" for later ones.
func (r *Registry) UniqueName(name string) string {
	return uniqueName(name, r.removed.get(name).GetCount())
}

func uniqueName(name string, predecessors int32) string {
	if predecessors == 0 {
		return name
	}
	return fmt.Sprintf("%s+%d", name, predecessors+1)
}
