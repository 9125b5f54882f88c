package registry

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/internal/ids"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/state"
	"github.com/bobbin-run/bobbin/rm/queues"
)

// MaxACL bounds the entries of one access control list.
const MaxACL = 1000

// A Queue is a queue's settings and those of its ancestors, root first, with
// administrators' changes laid over the config file's.
type Queue []queues.Queue

// Queue lays the stored rules over a chain of configs from the scheduler.
func (r *Registry) Queue(chain []queues.Queue) Queue {
	q := Queue(slices.Clone(chain))
	for i := range q {
		rules := r.queues.get(q[:i+1].Path())
		if rules == nil {
			continue
		}
		if rules.Submit != nil {
			q[i].ACL.Submit = append(queues.List{}, rules.Submit.Entries...)
		}
		if rules.Administer != nil {
			q[i].ACL.Administer = rules.Administer.Entries
		}
		data := union(dataOf(q[i]), rules.Data)
		q[i].Data = queues.Data{Read: data.Read, Write: data.Write}
	}
	return q
}

func dataOf(q queues.Queue) *pb.DataAccess {
	return &pb.DataAccess{Read: q.Data.Read, Write: q.Data.Write}
}

// Path is the queue's full name.
func (q Queue) Path() string {
	path := "root"
	for _, level := range q[1:] {
		path += "." + level.Name
	}
	return path
}

// Own returns the queue's settings without its ancestors'.
func (q Queue) Own() queues.Queue { return q[len(q)-1] }

// Administers reports whether a user may view, move and kill the queue's applications.
func (q Queue) Administers(user *pb.User) bool {
	return user.Admin || slices.ContainsFunc(q, func(level queues.Queue) bool {
		return Lists(level.ACL.Administer, user)
	})
}

// Admits reports whether a user may submit to the queue. It is open to every
// user until it or an ancestor has a submit list.
func (q Queue) Admits(user *pb.User) bool {
	restricted := false
	for _, level := range q {
		if Lists(level.ACL.Submit, user) {
			return true
		}
		restricted = restricted || level.ACL.Submit != nil
	}
	return !restricted || q.Administers(user)
}

// Policy returns what a user's containers may do in the queue. The caller adds the account and the blobs.
func (q Queue) Policy(user *pb.User) *pb.Policy {
	data := []*pb.DataAccess{user.GetData()}
	for _, level := range q {
		data = append(data, dataOf(level))
	}
	return &pb.Policy{
		Data:        union(data...),
		WasmOnly:    q.Own().Payloads == queues.PayloadsWasm,
		HostNetwork: q.Own().HostNetwork != nil && *q.Own().HostNetwork,
	}
}

// Lists reports whether an access control list names a user.
func Lists(acl []string, user *pb.User) bool {
	return slices.ContainsFunc(acl, func(entry string) bool {
		group, isGroup := strings.CutPrefix(entry, "@")
		return entry == "*" || entry == user.Name || isGroup && slices.Contains(user.Groups, group)
	})
}

// CheckACLEntry accepts a user, "@group" or "*".
func CheckACLEntry(entry string) error {
	if entry == "*" {
		return nil
	}
	return ids.CheckName("user or @group", strings.TrimPrefix(entry, "@"))
}

// EditQueueACL changes a queue's lists, starting from those in force. chain holds the config
// file's settings, from root down to the queue.
func (r *Registry) EditQueueACL(chain []queues.Queue, request *pb.EditQueueACLRequest) error {
	file := Queue(chain)
	editACL := func(acl **state.ACL, configured []string, change *pb.ListEdit) error {
		if request.Restore {
			*acl = nil
		}
		if !changes(change) {
			return nil
		}
		*acl = cmp.Or(*acl, &state.ACL{Entries: configured})
		return edit(&(*acl).Entries, change, MaxACL, CheckACLEntry)
	}
	return r.changeQueue(file.Path(), func(rules *state.QueueRules) error {
		return cmp.Or(
			editACL(&rules.Submit, file.Own().ACL.Submit, request.Submit),
			editACL(&rules.Administer, file.Own().ACL.Administer, request.Administer))
	})
}

// EditQueueData grants and revokes a queue's paths.
func (r *Registry) EditQueueData(path string, read, write *pb.ListEdit) error {
	return r.changeQueue(path, func(rules *state.QueueRules) error { return editData(&rules.Data, read, write) })
}

// SetQueueState remembers that a queue was stopped or started.
func (r *Registry) SetQueueState(path string, stopped bool) error {
	return r.changeQueue(path, func(rules *state.QueueRules) error {
		rules.Stopped = &stopped
		return nil
	})
}

// QueueStates says, for each queue that was stopped or started by command, whether it is stopped.
func (r *Registry) QueueStates() map[string]bool {
	states := map[string]bool{}
	for path, rules := range r.queues.all() {
		if rules.Stopped != nil {
			states[path] = *rules.Stopped
		}
	}
	return states
}

func (r *Registry) changeQueue(path string, change func(*state.QueueRules) error) error {
	r.writing.Lock()
	defer r.writing.Unlock()
	rules := r.queues.draft(path)
	if err := change(rules); err != nil {
		return err
	}
	return r.queues.put(path, rules)
}
