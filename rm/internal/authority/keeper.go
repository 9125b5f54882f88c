// Package authority holds the certificate authorities that one ResourceManager has in force, and
// what comes from them: its own certificate, nodes' certificates, and the keys that seal secrets.
// It does not know how far other daemons have moved in a rotation.
package authority

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/rpc"
)

// A Keeper is safe for concurrent use, once the first [Keeper.Load] has succeeded.
type Keeper struct {
	// Hosts and Lifetime are for the ResourceManager's own certificate.
	Hosts    []string
	Lifetime time.Duration

	identity *auth.Identity
	current  atomic.Pointer[inForce]

	changing sync.Mutex
	text     []byte // of the file in force
	chosen   string // the id that SignWith was last given
}

// inForce is replaced whole, and never changed.
type inForce struct {
	ring         *auth.Keyring
	signer       *auth.Authority
	sealer       Sealer
	announcement string
}

// Load puts the text of an authority file in force. If it fails, what was in force stays.
func (k *Keeper) Load(text []byte) error {
	k.changing.Lock()
	defer k.changing.Unlock()
	if k.text != nil && bytes.Equal(text, k.text) {
		return nil
	}
	ring, err := auth.ParseKeyring(text)
	if err != nil {
		return err
	}
	if err := k.checkSuccessor(ring); err != nil {
		return err
	}
	if err := k.apply(ring); err != nil {
		return err
	}
	k.text = text
	return nil
}

// checkSuccessor refuses a keyring that would cut the ResourceManager off from its nodes.
func (k *Keeper) checkSuccessor(ring *auth.Keyring) error {
	if k.text == nil {
		return nil
	}
	has := func(id string) bool { return slices.Contains(ring.IDs(), id) }
	if k.chosen != "" && !has(k.chosen) {
		return fmt.Errorf("it lacks the authority %s, which signs the cluster's certificates", k.chosen)
	}
	if !slices.ContainsFunc(k.Ring().IDs(), has) {
		return errors.New("it has none of the authorities in force; if that is meant, restart the ResourceManager")
	}
	return nil
}

// SignWith chooses the authority that signs. The empty id, which is a standby's, means the newest.
func (k *Keeper) SignWith(id string) error {
	k.changing.Lock()
	defer k.changing.Unlock()
	if id == k.chosen {
		return nil
	}
	if id != "" && !slices.Contains(k.Ring().IDs(), id) {
		return fmt.Errorf("the authority %s is no longer in force", id)
	}
	k.chosen = id
	return k.apply(k.Ring())
}

// Renew replaces the ResourceManager's own certificate.
func (k *Keeper) Renew() error {
	k.changing.Lock()
	defer k.changing.Unlock()
	return k.apply(k.Ring())
}

func (k *Keeper) apply(ring *auth.Keyring) error {
	next := &inForce{ring: ring, signer: ring.Newest()}
	if i := slices.Index(ring.IDs(), k.chosen); i >= 0 {
		next.signer = ring.Authorities[i]
	}
	next.announcement = rpc.FormatAuthority(ring.IDs(), next.signer.ID())
	keys, err := ring.SealingKeys()
	if err != nil {
		return err
	}
	if next.sealer, err = NewSealer(keys...); err != nil {
		return err
	}
	pair, err := next.signer.IssueManager(k.Hosts, k.Lifetime)
	if err != nil {
		return fmt.Errorf("make a certificate: %w", err)
	}
	if k.identity == nil {
		k.identity, err = auth.Trust(ring.PEM())
	} else {
		err = k.identity.SetTrust(ring.PEM())
	}
	if err != nil {
		return err
	}
	if err := k.identity.Use(slices.Concat(pair, ring.Endorsements()), auth.ManagerName); err != nil {
		return fmt.Errorf("use the new certificate: %w", err)
	}
	k.current.Store(next)
	return nil
}

// Identity returns the ResourceManager's side of TLS.
func (k *Keeper) Identity() *auth.Identity { return k.identity }

// Ring returns the keyring in force. Callers must not change it.
func (k *Keeper) Ring() *auth.Keyring { return k.current.Load().ring }

// PEM returns the certificates that clients and nodes trust.
func (k *Keeper) PEM() string { return k.Ring().PEM() }

// Signer returns the authority that signs now.
func (k *Keeper) Signer() *auth.Authority { return k.current.Load().signer }

// Announcement returns the value of the [rpc.AuthorityHeader].
func (k *Keeper) Announcement() string { return k.current.Load().announcement }

// Sealer returns what encrypts with the keys in force.
func (k *Keeper) Sealer() Sealer { return k.current.Load().sealer }
