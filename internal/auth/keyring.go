package auth

import (
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	endorsementBlock = "BOBBIN ENDORSEMENT"
	retiredKeyBlock  = "BOBBIN RETIRED SEALING KEY"
	sealingKeySize   = 32
)

// A Keyring is what the file authority.pem holds.
type Keyring struct {
	// Authorities has one entry or, during a rotation, the old and then the new.
	Authorities []*Authority
	// endorsements has a certificate for each authority but the cluster's first, signed by the one
	// before it, the newest first. With them, a caller who knows only an earlier authority can
	// verify the ResourceManager.
	endorsements [][]byte
	// retiredKeys are the sealing keys of retired authorities. They open older backups, and sign nothing.
	retiredKeys [][]byte
}

// ParseKeyring reads what [Keyring.Marshal] or [Authority.Secret] wrote.
func ParseKeyring(text []byte) (*Keyring, error) {
	if err := CheckWholePEM(text); err != nil {
		return nil, err
	}
	k := &Keyring{}
	var certificates, keys [][]byte
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		switch {
		case block.Type == endorsementBlock:
			k.endorsements = append(k.endorsements, block.Bytes)
		case block.Type == retiredKeyBlock:
			k.retiredKeys = append(k.retiredKeys, block.Bytes)
		case block.Type == certificateBlock:
			certificates = append(certificates, pem.EncodeToMemory(block))
		case strings.HasSuffix(block.Type, "PRIVATE KEY"):
			keys = append(keys, pem.EncodeToMemory(block))
		}
	}
	if len(keys) == 0 || len(keys) > 2 || len(certificates) != len(keys) {
		return nil, errors.New("want a certificate and its private key, in PEM, or two of each during a rotation")
	}
	for i, key := range keys {
		authority, err := ParseAuthority(slices.Concat(certificates[i], key))
		if err != nil {
			return nil, err
		}
		k.Authorities = append(k.Authorities, authority)
	}
	return k, nil
}

// Marshal returns the file's text. It ends with a private key, so a copy that is cut short is refused.
func (k *Keyring) Marshal() ([]byte, error) {
	text := slices.Concat(encodeBlocks(retiredKeyBlock, k.retiredKeys), encodeBlocks(endorsementBlock, k.endorsements))
	for _, authority := range k.Authorities {
		secret, err := authority.Secret()
		if err != nil {
			return nil, err
		}
		text = append(text, secret...)
	}
	return text, nil
}

func encodeBlocks(kind string, contents [][]byte) (text []byte) {
	for _, content := range contents {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content})...)
	}
	return text
}

// Newest returns the authority that stays when a rotation is over.
func (k *Keyring) Newest() *Authority { return k.Authorities[len(k.Authorities)-1] }

// Rotating reports whether there is an old authority beside the newest.
func (k *Keyring) Rotating() bool { return len(k.Authorities) > 1 }

// Original reports whether the cluster has only ever had one authority.
func (k *Keyring) Original() bool { return len(k.endorsements) == 0 && !k.Rotating() }

// IDs returns those of the authorities, the oldest first.
func (k *Keyring) IDs() (ids []string) {
	for _, authority := range k.Authorities {
		ids = append(ids, authority.ID())
	}
	return ids
}

// PEM returns the certificates that clients and nodes trust, the oldest first.
func (k *Keyring) PEM() (ca string) {
	for _, authority := range k.Authorities {
		ca += authority.PEM()
	}
	return ca
}

// Endorsements returns the certificates, in PEM, that a ResourceManager shows after its own.
func (k *Keyring) Endorsements() []byte { return encodeBlocks(certificateBlock, k.endorsements) }

// Rotate adds a new authority, unless a rotation is under way.
func (k *Keyring) Rotate() error {
	if k.Rotating() {
		return nil
	}
	old := k.Newest()
	next, err := NewAuthority()
	if err != nil {
		return err
	}
	endorsement, err := x509.CreateCertificate(rand.Reader, next.cert, old.cert, next.cert.PublicKey, old.key)
	if err != nil {
		return fmt.Errorf("endorse the new authority: %w", err)
	}
	k.Authorities = append(k.Authorities, next)
	k.endorsements = slices.Insert(k.endorsements, 0, endorsement)
	return nil
}

// Retire drops the old authority, if there is one, and keeps only its sealing key.
func (k *Keyring) Retire() error {
	if !k.Rotating() {
		return nil
	}
	key, err := k.Authorities[0].sealingKey()
	if err == nil {
		k.Authorities, k.retiredKeys = k.Authorities[1:], append(k.retiredKeys, key)
	}
	return err
}

// SealingKeys returns the AES keys for what the cluster stores encrypted. Any of them may open a
// record. The first seals: it is the oldest authority's, which every ResourceManager has.
func (k *Keyring) SealingKeys() (keys [][]byte, _ error) {
	for _, authority := range k.Authorities {
		key, err := authority.sealingKey()
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return append(keys, k.retiredKeys...), nil
}

func (a *Authority) sealingKey() ([]byte, error) {
	secret, err := a.Secret()
	if err != nil {
		return nil, err
	}
	return hkdf.Key(sha256.New, secret, nil, "bobbin storage credentials 1", sealingKeySize)
}

// ID is the authority's short name.
func (a *Authority) ID() string { return idOf(a.cert) }

// Expires returns the end of the authority's certificate.
func (a *Authority) Expires() time.Time { return a.cert.NotAfter }
