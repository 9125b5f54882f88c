package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/rm/internal/state"
)

// A record lives at PREFIX/records/KEY. Its first byte says whether the value follows, or is in
// chunks. A value that is too large for etcd is cut into PREFIX/chunks/KEY/GENERATION/N, and the
// record names the generation. So one write, that of the record, switches from the old value to
// the new.
const (
	inline  = 'i'
	chunked = 'c'

	// etcd takes 1.5 MiB and 128 operations in a transaction unless told otherwise.
	maxValue = 512 << 10
	maxBytes = 1 << 20
	maxOps   = 120
	pageSize = 64
)

// claimFormat checks the format of the stored state, or marks a new one.
func (t *Term) claimFormat() error {
	key := t.key("format")
	found, err := t.get(key)
	if err != nil {
		return err
	}
	if len(found.Kvs) == 0 {
		return t.apply(clientv3.OpPut(key, strconv.Itoa(state.Format)))
	}
	format, err := strconv.Atoi(string(found.Kvs[0].Value))
	if err == nil {
		err = state.CheckFormat(format)
	}
	if err != nil {
		return fmt.Errorf("open the state under %q in etcd: %w", t.config.Prefix, err)
	}
	return nil
}

// Commit implements [state.Store].
func (t *Term) Commit(writes ...state.Write) error {
	var ops []clientv3.Op
	var keys []string
	size := 0
	for _, w := range writes {
		more, err := t.stage(w)
		if err != nil {
			return err
		}
		// The two operations spell the key three times, with some bytes around it.
		bytes := len(more[0].ValueBytes()) + 4*len(more[0].KeyBytes())
		full := len(ops)+len(more) > maxOps || size+bytes > maxBytes
		if full || slices.Contains(keys, w.Key) { // etcd refuses a transaction that writes a key twice
			if err := t.apply(ops...); err != nil {
				return err
			}
			ops, keys, size = nil, nil, 0
		}
		ops, keys, size = append(ops, more...), append(keys, w.Key), size+bytes
	}
	return t.apply(ops...)
}

// stage writes a record's chunks, if it needs any. It returns the operations that switch to the
// new value and remove older generations of chunks.
func (t *Term) stage(w state.Write) ([]clientv3.Op, error) {
	key, chunks := t.key("records/"+w.Key), t.key("chunks/"+w.Key+"/")
	generation := fmt.Sprintf("%019d-%019d", t.revision, t.writes.Add(1))
	sweep := clientv3.OpDelete(chunks, clientv3.WithRange(chunks+generation))
	if w.Value == nil {
		return []clientv3.Op{clientv3.OpDelete(key), sweep}, nil
	}
	value, err := proto.MarshalOptions{}.MarshalAppend([]byte{inline}, w.Value)
	if err != nil {
		return nil, err
	}
	if len(value) > maxValue {
		for i, chunk := range slices.Collect(slices.Chunk(value[1:], maxValue)) {
			if err := t.apply(clientv3.OpPut(fmt.Sprintf("%s%s/%06d", chunks, generation, i), string(chunk))); err != nil {
				return nil, err
			}
		}
		value = append([]byte{chunked}, generation...)
	}
	return []clientv3.Op{clientv3.OpPut(key, string(value)), sweep}, nil
}

// lastWrite is the key that holds the number of the leader's last transaction.
const lastWrite = "last-write"

// apply runs one transaction, on condition that this term still holds the leader's key.
//
// Several members may be sent a copy, and one that was frozen may pass its copy on much later. So a
// transaction also needs a higher number than the last one had, and only its first copy takes effect.
// A failure whose outcome stays unknown ends the term.
func (t *Term) apply(ops ...clientv3.Op) error {
	t.applying.Lock()
	defer t.applying.Unlock()
	t.transactions++
	last, number := t.key(lastWrite), fmt.Sprintf("%019d-%019d", t.revision, t.transactions)
	stillLeads := clientv3.Compare(clientv3.CreateRevision(t.key("leader")), "=", t.revision)
	isNew := clientv3.Compare(clientv3.Value(last), "<", number)
	ops = append(slices.Clip(ops), clientv3.OpPut(last, number))
	answer, copies, refusal := ask(t.ctx, t.members,
		func(ctx context.Context, c *clientv3.Client) (*clientv3.TxnResponse, error) {
			return c.Txn(ctx).If(stillLeads, isNew).Then(ops...).Commit()
		})
	switch {
	case refusal == nil && answer.Succeeded:
		return nil
	case errors.Is(refusal, rpctypes.ErrTooManyOps), errors.Is(refusal, rpctypes.ErrRequestTooLarge):
		return refusal
	case refusal != nil && !errors.Is(refusal, rpctypes.ErrNoSpace):
		t.depose(refusal)
		return t.Err()
	}

	// It may have taken effect all the same: through another copy, or because etcd checks its quota
	// once more while it applies a transaction, and then reports the error without undoing anything.
	found, err := t.get(last)
	switch {
	case err != nil:
		return err
	case len(found.Kvs) > 0 && string(found.Kvs[0].Value) == number:
		return nil
	case refusal == nil:
		t.depose(errors.New("another holds the leader's key"))
	case copies > 1: // one of them could still take effect, once there is room
		t.depose(overQuota(found.Header.Revision))
	default:
		return overQuota(found.Header.Revision)
	}
	return t.Err()
}

func (t *Term) get(key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	found, err := t.members.get(t.ctx, key, options...)
	if err != nil && !errors.Is(err, rpctypes.ErrCompacted) {
		t.depose(err)
		return nil, t.Err()
	}
	return found, err
}

// A getter reads keys from etcd.
type getter func(key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error)

// Get implements [state.Store].
func (t *Term) Get(key string, message proto.Message) error { return t.read(t.get, key, message) }

// Peek reads one record without leading.
func (e *Election) Peek(ctx context.Context, key string, message proto.Message) error {
	get := func(key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
		return e.members.get(ctx, key, options...)
	}
	return e.read(get, key, message)
}

func (e *Election) read(get getter, key string, message proto.Message) error {
	found, err := get(e.key("records/" + key))
	if err != nil {
		return err
	}
	if len(found.Kvs) == 0 {
		return state.ErrNotFound
	}
	value, err := e.assemble(get, key, found.Kvs[0].Value, found.Header.Revision)
	if err != nil {
		return err
	}
	return proto.Unmarshal(value, message)
}

// Scan implements [state.Store].
func (t *Term) Scan(prefix string, visit func(key string, value []byte) error) error {
	from, revision := t.key("records/"+prefix), int64(0)
	end := clientv3.GetPrefixRangeEnd(from)
	for {
		page, err := t.get(from, clientv3.WithRange(end), clientv3.WithRev(revision), clientv3.WithLimit(pageSize))
		if err != nil {
			return err
		}
		if revision == 0 {
			revision = page.Header.Revision
		}
		for _, kv := range page.Kvs {
			key := strings.TrimPrefix(string(kv.Key), t.key("records/"))
			value, err := t.assemble(t.get, key, kv.Value, revision)
			if err == nil {
				err = visit(key, value)
			}
			if err != nil {
				return err
			}
			from = string(kv.Key) + "\x00"
		}
		if !page.More {
			return nil
		}
	}
}

func (e *Election) assemble(get getter, key string, stored []byte, revision int64) (value []byte, err error) {
	if len(stored) > 0 && stored[0] == inline {
		return stored[1:], nil
	}
	if len(stored) > 0 && stored[0] == chunked {
		chunks := e.key(fmt.Sprintf("chunks/%s/%s/", key, stored[1:]))
		found, err := get(chunks, clientv3.WithPrefix(), clientv3.WithRev(revision))
		if err != nil {
			return nil, err
		}
		for _, kv := range found.Kvs {
			value = append(value, kv.Value...)
		}
	}
	if value == nil {
		return nil, fmt.Errorf("the record %q in etcd is damaged", key)
	}
	return value, nil
}
