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

// apply runs one transaction, on condition that this term still holds the leader's key. A failure
// whose outcome is unknown ends the term, since the transaction might otherwise land after a later
// one.
func (t *Term) apply(ops ...clientv3.Op) error {
	ctx, cancel := context.WithTimeout(t.ctx, t.config.Lease)
	defer cancel()
	stillLeads := clientv3.Compare(clientv3.CreateRevision(t.key("leader")), "=", t.revision)
	answer, err := t.client.Txn(ctx).If(stillLeads).Then(ops...).Commit()
	switch {
	case errors.Is(err, rpctypes.ErrNoSpace), errors.Is(err, rpctypes.ErrTooManyOps),
		errors.Is(err, rpctypes.ErrRequestTooLarge):
		return err
	case err != nil:
		t.depose(err)
	case !answer.Succeeded:
		t.depose(errors.New("another holds the leader's key"))
	default:
		return nil
	}
	return t.Err()
}

func (t *Term) get(key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	ctx, cancel := context.WithTimeout(t.ctx, t.config.Lease)
	defer cancel()
	found, err := t.client.Get(ctx, key, options...)
	if err != nil && !errors.Is(err, rpctypes.ErrCompacted) {
		t.depose(err)
		return nil, t.Err()
	}
	return found, err
}

// Get implements [state.Store].
func (t *Term) Get(key string, message proto.Message) error {
	found, err := t.get(t.key("records/" + key))
	if err != nil {
		return err
	}
	if len(found.Kvs) == 0 {
		return state.ErrNotFound
	}
	value, err := t.assemble(key, found.Kvs[0].Value, found.Header.Revision)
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
			value, err := t.assemble(key, kv.Value, revision)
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

func (t *Term) assemble(key string, stored []byte, revision int64) (value []byte, err error) {
	if len(stored) > 0 && stored[0] == inline {
		return stored[1:], nil
	}
	if len(stored) > 0 && stored[0] == chunked {
		chunks := t.key(fmt.Sprintf("chunks/%s/%s/", key, stored[1:]))
		found, err := t.get(chunks, clientv3.WithPrefix(), clientv3.WithRev(revision))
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
