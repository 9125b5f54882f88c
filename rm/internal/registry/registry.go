// Package registry holds what administrators and users have told the cluster:
// users, rules for queues and nodes, join tokens, signing keys, and who owns
// which blob and bundle. It knows nothing of running applications.
//
// A change is stored before it takes effect, so one that fails changes nothing.
// Reads come from memory and never wait for the disk. Records are replaced and
// never changed, so callers may keep those that they get.
package registry

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/refusal"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

// Registry is safe for concurrent use.
type Registry struct {
	// writing is held from reading a record until its replacement is in place.
	writing fairLock
	// tenants is taken before writing for users' changes. However many of those wait for the disk,
	// only one competes for writing, so an administrator's change waits for at most that one.
	tenants fairLock

	users       table[*state.User]
	removed     table[*state.RemovedUser]
	queues      table[*state.QueueRules]
	nodes       table[*state.NodeRules]
	joinTokens  table[*state.JoinToken] // by hash
	keys        table[*state.SigningKeys]
	uploads     table[*state.Upload]        // by "user/digest"
	bundles     table[*state.BundleHistory] // by "owner/name"
	credentials table[*state.Credential]    // by "user/endpoint"

	authorityUses table[*pb.AuthorityUse] // by "kind/name"

	// byHash maps a credential's hash to its user's name. Entries may be stale, so check the user.
	byHash     sync.Map
	configured atomic.Pointer[map[string]*pb.User] // what the config file adds to users
}

// A fairLock is a mutex that waiters get strictly in the order in which they came.
type fairLock chan struct{}

func (l fairLock) Lock()   { l <- struct{}{} }
func (l fairLock) Unlock() { <-l }

// writeForTenant takes the locks for a change that a user asked for.
func (r *Registry) writeForTenant() (done func()) {
	r.tenants.Lock()
	r.writing.Lock()
	return func() {
		r.writing.Unlock()
		r.tenants.Unlock()
	}
}

// onlyRow is the key in a table of one row.
const onlyRow = "current"

// Open reads the registry from the store.
func Open(store state.Store) (*Registry, error) {
	r := &Registry{writing: make(fairLock, 1), tenants: make(fairLock, 1)}
	r.Configure(nil)
	err := cmp.Or(
		load(&r.users, store, "user/"),
		load(&r.removed, store, "removed-user/"),
		load(&r.queues, store, "queue/"),
		load(&r.nodes, store, "node-rules/"),
		load(&r.joinTokens, store, "join/"),
		load(&r.authorityUses, store, "authority/"),
		load(&r.keys, store, "keys/"),
		load(&r.uploads, store, "upload/"),
		load(&r.bundles, store, "bundle/"),
		load(&r.credentials, store, "credential/"),
	)
	for _, record := range r.users.all() {
		r.index(nil, record)
	}
	return r, err
}

// A table is the records under one prefix of the store, kept in memory.
type table[M proto.Message] struct {
	store  state.Store
	prefix string
	mu     sync.RWMutex
	rows   map[string]M
}

func load[T any, M interface {
	*T
	proto.Message
}](t *table[M], store state.Store, prefix string) (err error) {
	t.store, t.prefix = store, prefix
	t.rows, err = state.Load[T, M](store, prefix)
	return err
}

// get returns nil for a missing row.
func (t *table[M]) get(key string) M {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.rows[key]
}

// draft returns a copy of a row to change, or an empty one.
func (t *table[M]) draft(key string) M {
	row := t.get(key)
	draft := row.ProtoReflect().New().Interface().(M)
	proto.Merge(draft, row)
	return draft
}

func (t *table[M]) all() map[string]M {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return maps.Clone(t.rows)
}

func (t *table[M]) put(key string, row M) error {
	if err := t.store.Commit(state.Write{Key: t.prefix + key, Value: row}); err != nil {
		return state.WriteError(err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.rows[key] = row
	return nil
}

func (t *table[M]) remove(keys ...string) error {
	if len(keys) == 0 {
		return nil
	}
	writes := make([]state.Write, len(keys))
	for i, key := range keys {
		writes[i].Key = t.prefix + key
	}
	if err := t.store.Commit(writes...); err != nil {
		return state.WriteError(err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, key := range keys {
		delete(t.rows, key)
	}
	return nil
}

// edit applies a change to a sorted set of at most limit entries, each of which
// must pass check. Removing what is not there is an error, since it is likely
// a typo that would leave the real entry in force.
func edit(set *[]string, change *pb.ListEdit, limit int, check func(string) error) error {
	result := slices.Clone(*set)
	if len(result)+len(change.GetAdd()) > limit || len(change.GetRemove()) > limit {
		return refusal.Invalid.Errorf("the list is limited to %d entries", limit)
	}
	for _, entry := range change.GetAdd() {
		if err := check(entry); err != nil {
			return refusal.Invalid.Wrap(err)
		}
		result = append(result, entry)
	}
	slices.Sort(result)
	result = slices.Compact(result)
	for _, entry := range change.GetRemove() {
		i, found := slices.BinarySearch(result, entry)
		if !found {
			return refusal.NotFound.Errorf("%.200q is not on the list", entry)
		}
		result = slices.Delete(result, i, i+1)
	}
	*set = result
	return nil
}

func changes(change *pb.ListEdit) bool { return len(change.GetAdd())+len(change.GetRemove()) > 0 }
