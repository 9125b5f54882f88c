package authority

import (
	"crypto/aes"
	"crypto/cipher"
)

// A Sealer encrypts with the first of its keys, and decrypts with any.
type Sealer []cipher.AEAD

// NewSealer takes at least one AES key.
func NewSealer(keys ...[]byte) (s Sealer, _ error) {
	for _, key := range keys {
		block, err := aes.NewCipher(key)
		if err != nil {
			return nil, err
		}
		aead, err := cipher.NewGCMWithRandomNonce(block)
		if err != nil {
			return nil, err
		}
		s = append(s, aead)
	}
	return s, nil
}

// Seal encrypts a record, which then opens only for the same owner.
func (s Sealer) Seal(plain, owner []byte) []byte { return s[0].Seal(nil, nil, plain, owner) }

// Open decrypts a record.
func (s Sealer) Open(sealed, owner []byte) (plain []byte, err error) {
	for _, key := range s {
		if plain, err = key.Open(nil, nil, sealed, owner); err == nil {
			break
		}
	}
	return plain, err
}

// Reseal returns a record under the first key. It returns nil if the record is under that key
// already, or opens with none.
func (s Sealer) Reseal(sealed, owner []byte) []byte {
	if _, err := s[:1].Open(sealed, owner); err == nil {
		return nil
	}
	plain, err := s.Open(sealed, owner)
	if err != nil {
		return nil
	}
	return s.Seal(plain, owner)
}
