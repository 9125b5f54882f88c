package ids

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
)

// noGroup is the id that Linux gives the group "nogroup".
const noGroup = "65534"

// CheckAccount checks a Unix account: a name, UID or UID:GID.
func CheckAccount(account string) error {
	if _, _, ok := NumericAccount(account); ok {
		return nil
	}
	return CheckName("account", account)
}

// NumericAccount reads a Unix account that is given as UID or UID:GID. A uid
// alone is in no group, since the group of the same number may be a stranger's.
func NumericAccount(account string) (uid, gid int32, ok bool) {
	user, group, hasGroup := strings.Cut(account, ":")
	if !hasGroup {
		group = noGroup
	}
	u, userErr := strconv.ParseUint(user, 10, 31)
	g, groupErr := strconv.ParseUint(group, 10, 31)
	return int32(u), int32(g), userErr == nil && groupErr == nil
}

// The range of the ids that users without a Unix account get. It lies above
// SSSD's default range, and below the ids that systemd reserves.
const (
	FirstDerivedID = 2_001_000_000
	LastDerivedID  = 2_146_999_999
)

// DerivedAccount returns, as UID:GID, the identity of a user who is mapped to no Unix account.
// It depends on the name alone, so it holds on every node and after any restore. Files on
// shared disks carry these ids: the formula must never change.
func DerivedAccount(user string) string {
	sum := sha256.Sum256([]byte(user))
	id := FirstDerivedID + binary.BigEndian.Uint64(sum[:])%(LastDerivedID-FirstDerivedID+1)
	return fmt.Sprintf("%d:%[1]d", id)
}

// IsDerivedAccount reports whether an account's uid is in the range of [DerivedAccount].
func IsDerivedAccount(account string) bool {
	uid, _, ok := NumericAccount(account)
	return ok && uid >= FirstDerivedID && uid <= LastDerivedID
}
