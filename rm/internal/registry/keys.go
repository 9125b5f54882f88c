package registry

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/auth"
)

// Keys is the signing keys at one moment.
type Keys struct {
	Current *auth.Signer
	// Public holds three keys: the previous one, whose tokens may still be in use, the current
	// one, and the next, so that every node has a key long before it signs anything.
	Public map[string][]byte
	// Until is when the next key takes over.
	Until time.Time
}

// Keys returns the signing keys, after rolling them if the current one has served for period.
func (r *Registry) Keys(now time.Time, period time.Duration) (*Keys, error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	record := r.keys.draft(onlyRow)
	if record.Seeds == nil {
		record.Seeds = [][]byte{nil, auth.NewSigningKey(), auth.NewSigningKey()}
	}
	if now.Sub(record.Rolled.AsTime()) >= period {
		record.Seeds = append(record.Seeds[1:], auth.NewSigningKey())
		record.Rolled = timestamppb.New(now)
		if err := r.keys.put(onlyRow, record); err != nil {
			return nil, err
		}
	}
	keys := &Keys{Public: map[string][]byte{}, Until: record.Rolled.AsTime().Add(period)}
	for i, seed := range record.Seeds {
		signer := auth.SigningKey(seed).Signer()
		keys.Public[signer.ID] = signer.Public
		if i == 1 { // between the previous and the next
			keys.Current = signer
		}
	}
	return keys, nil
}
