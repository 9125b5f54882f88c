package hashjoin

import (
	"encoding/binary"
	"errors"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
)

var errMalformed = errors.New("the job looked up a batch that is cut short")

// A Probe looks up one batch of keys after another. Its table must hold no key with a null.
type Probe struct {
	Table *Table
	Kind  abi.JoinKind
	Zero  []byte // the value for a key without a match

	// found has for each key the entry of its next match. Keys before position are finished.
	found    []uint32
	position int
}

// Send takes a batch of keys, which may come from anyone.
func (p *Probe) Send(keys []byte) error {
	var ok bool
	p.position = 0
	if p.found, ok = p.Table.findAll(p.found[:0], keys); !ok {
		return errMalformed
	}
	return nil
}

// Fill appends results to batch until it holds size bytes. The key of each is the position of the key that it is for.
func (p *Probe) Fill(batch []byte, size int) []byte {
	for p.position < len(p.found) && len(batch) < size {
		i, value := p.position, p.Zero
		entry := p.found[i]
		if entry != 0 {
			_, value = p.Table.record(entry)
			p.found[i] = p.Table.next(entry)
		}
		if p.found[i] == 0 || p.Kind >= abi.SemiJoin {
			p.position++
		}
		if yields(p.Kind, entry != 0) {
			batch = binary.LittleEndian.AppendUint64(batch, 8|uint64(len(value))<<32)
			batch = append(binary.BigEndian.AppendUint64(batch, uint64(i)), value...)
		}
	}
	return batch
}

// yields reports whether a kind of join has a result for a left record with a match, or for one without.
func yields(kind abi.JoinKind, matched bool) bool {
	return kind == abi.LeftJoin || matched != (kind == abi.AntiJoin)
}
