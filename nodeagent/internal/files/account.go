package files

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/bobbin-run/bobbin/internal/ids"
)

// An account is a Unix user, as the kernel knows it.
type account struct {
	uid, gid int
	groups   []int
	found    time.Time
}

// accounts caches the user database, so that it is not read for each file.
var accounts sync.Map

const accountLife = 10 * time.Second

// CheckAccount says why files cannot be opened as the named account, if they cannot.
func CheckAccount(name string) error { return asAccount(name, func() error { return nil }) }

// asAccount calls f with the named account's rights over files, or not at all. The
// empty name is the agent's own user.
func asAccount(name string, f func() error) error {
	if name == "" {
		return f()
	}
	a, err := lookUp(name)
	if err != nil {
		return refusal(fmt.Sprintf("the user is mapped to the Unix account %q, which this node cannot find (%v); "+
			"for one that is not in /etc/passwd, give UID:GID", name, err))
	}
	if a.uid == os.Geteuid() {
		return f()
	}
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // Never unlocked, so the thread ends with the goroutine.
		if err := a.assume(); err != nil {
			result <- cannotAssume(name, err)
			return
		}
		result <- explainDenial(name, f())
	}()
	return <-result
}

func cannotAssume(name string, cause error) error {
	if !ids.IsDerivedAccount(name) {
		return refusal(fmt.Sprintf("this node's agent cannot act as the Unix account %q (%v); "+
			"it must run as root, on Linux", name, cause))
	}
	return refusal(fmt.Sprintf("the user has no Unix account, and this node cannot give them an identity of their own (%v): "+
		"for that its agent must run as root, on Linux. Send the files with --upload, or have an administrator lend the user "+
		"the agent's own rights with: bobbin admin user update USER --account %d:%d", cause, os.Geteuid(), os.Getegid()))
}

// explainDenial adds to the kernel's refusal who was refused, and what would help.
func explainDenial(name string, err error) error {
	errno, _ := errors.AsType[syscall.Errno](err)
	switch {
	case errno != syscall.EACCES && errno != syscall.EPERM:
		return err
	case ids.IsDerivedAccount(name):
		return fmt.Errorf("%w: the user has no Unix account, so their jobs use files as %s; give that id access, as with chown, "+
			"or have an administrator run: bobbin admin user update USER --account ACCOUNT", errno, name)
	}
	return fmt.Errorf("%w to the user's Unix account, %s", errno, name)
}

func lookUp(name string) (account, error) {
	if known, ok := accounts.Load(name); ok && time.Since(known.(account).found) < accountLife {
		return known.(account), nil
	}
	if uid, gid, ok := ids.NumericAccount(name); ok {
		return account{uid: int(uid), gid: int(gid)}, nil
	}
	u, err := user.Lookup(name)
	if err != nil {
		return account{}, err
	}
	groups, err := u.GroupIds()
	if err != nil {
		return account{}, err
	}
	var numbers []int
	for _, id := range append([]string{u.Uid, u.Gid}, groups...) {
		n, err := strconv.Atoi(id)
		if err != nil {
			return account{}, err
		}
		numbers = append(numbers, n)
	}
	a := account{uid: numbers[0], gid: numbers[1], groups: numbers[2:], found: time.Now()}
	accounts.Store(name, a)
	return a, nil
}
