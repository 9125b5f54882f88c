package ids

import (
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
