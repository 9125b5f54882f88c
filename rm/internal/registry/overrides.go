package registry

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/state"
	"github.com/bobbin-run/bobbin/rm/queues"
)

// An Override is something that a command has set, and that the config file can set too.
type Override struct {
	description, undo string
	// agrees says that the file has the same.
	agrees bool
	// adds says that it adds to what the file has, where the others replace it.
	adds bool
}

// Overrides lists what commands have set. chain returns the file's settings from root down to a
// queue, or nil if the file has no such queue.
func (r *Registry) Overrides(chain func(path string) []queues.Queue) (all []Override) {
	rules := r.queues.all()
	for _, path := range slices.Sorted(maps.Keys(rules)) {
		if file := Queue(chain(path)); file != nil {
			all = append(all, queueOverrides(path, rules[path], file.Own())...)
		}
	}
	configured, users := *r.configured.Load(), r.users.all()
	for _, name := range slices.Sorted(maps.Keys(users)) {
		user, file := users[name].GetUser(), configured[name]
		if user.GetAccount() != "" && file.GetAccount() != "" {
			all = append(all, Override{
				description: fmt.Sprintf("user %s has the account %s by command, and %s in the file",
					name, user.Account, file.Account),
				undo:   "bobbin admin user update " + name + " --account ''",
				agrees: user.Account == file.Account,
			})
		}
		all = append(all, grantOverrides("user", name, user.GetData(), file.GetData())...)
	}
	return all
}

func queueOverrides(path string, rules *state.QueueRules, file queues.Queue) (all []Override) {
	compare := func(what, byCommand, inFile, undo string) {
		all = append(all, Override{
			description: fmt.Sprintf("the %s of queue %s is %s by command, and %s in the file", what, path, byCommand, inFile),
			undo:        undo, agrees: byCommand == inFile,
		})
	}
	restoreACL := "bobbin admin queue acl " + path + " --restore"
	if rules.Submit != nil {
		compare("submit list", listText(append([]string{}, rules.Submit.Entries...)), listText(file.ACL.Submit), restoreACL)
	}
	if rules.Administer != nil && len(rules.Administer.Entries)+len(file.ACL.Administer) > 0 {
		compare("administer list", listText(rules.Administer.Entries), listText(file.ACL.Administer), restoreACL)
	}
	if rules.Stopped != nil {
		states := map[bool]string{true: "stopped", false: "running"}
		compare("state", states[*rules.Stopped], states[file.Stopped], "bobbin admin queue reset "+path)
	}
	return append(all, grantOverrides("queue", path, rules.Data, dataOf(file))...)
}

// listText tells an empty list from none, since a queue without a submit list is open to all.
func listText(entries []string) string {
	if entries == nil {
		return "not set"
	}
	return fmt.Sprint(slices.Compact(slices.Sorted(slices.Values(entries))))
}

func grantOverrides(kind, name string, granted, file *pb.DataAccess) (all []Override) {
	compare := func(verb string, paths, inFile []string) {
		for _, path := range paths {
			quoted := "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
			all = append(all, Override{
				description: fmt.Sprintf("%s %s may still %s %s, which a command granted too", kind, name, verb, path),
				undo:        fmt.Sprintf("bobbin admin data revoke --%s %s --%s %s", kind, name, verb, quoted),
				agrees:      slices.Contains(inFile, path), adds: true,
			})
		}
	}
	compare("read", granted.GetRead(), file.GetRead())
	compare("write", granted.GetWrite(), file.GetWrite())
	return all
}

// Conflicts returns the overrides that leave a part of the file without effect, given those before
// and after it was applied. A grant only adds to the file, so it counts only if the file has just lost it.
func Conflicts(before, after []Override) (conflicts []*pb.Override) {
	wasInFile := map[string]bool{}
	for _, o := range before {
		wasInFile[o.undo] = o.agrees
	}
	for _, o := range after {
		if !o.agrees && (!o.adds || wasInFile[o.undo]) {
			conflicts = append(conflicts, &pb.Override{Description: o.description, Undo: o.undo})
		}
	}
	return conflicts
}

// ResetQueue forgets the state and the ACLs that commands gave a queue. Its data grants stay.
func (r *Registry) ResetQueue(path string) error {
	return r.changeQueue(path, func(rules *state.QueueRules) error {
		rules.Stopped, rules.Submit, rules.Administer = nil, nil, nil
		return nil
	})
}
