package registry

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/protocol"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/refusal"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

const (
	maxGroups = 256
	maxPaths  = 1000
)

// Configure sets the accounts and data paths that the config file gives users.
func (r *Registry) Configure(users map[string]*pb.User) { r.configured.Store(&users) }

// Configured reports whether the config file has an entry for a name.
func (r *Registry) Configured(name string) bool { return (*r.configured.Load())[name] != nil }

// Seed creates or updates the administrator that the config file names. Each hash from the file is
// applied only once. So a credential that was rotated by command stays so after a restart, and a
// new hash in the file replaces a lost credential, and all other tokens of that user.
func (r *Registry) Seed(name, hash string, now time.Time) error {
	r.writing.Lock()
	defer r.writing.Unlock()
	record := r.users.draft(name)
	if record.ConfigHash == hash {
		return nil
	}
	if record.User == nil {
		record.User = &pb.User{Name: name, Created: timestamppb.New(now)}
	}
	if record.User.SelfRegistered { // whoever picked this name at the provider is not the administrator
		return fmt.Errorf("admin.name is %s, and someone has taken that name by logging in; choose another", name)
	}
	dropAllTokens(record)
	record.User.Admin, record.User.Revoked, record.TokenHash, record.ConfigHash = true, false, hash, hash
	return r.putUser(record)
}

// User returns a user, with what the config file and the provider add, or nil.
func (r *Registry) User(name string) *pb.User { return r.effective(r.users.get(name)) }

// Current returns a user as they are now. If they have been removed, it returns a revoked user,
// whoever has the name by now.
func (r *Registry) Current(earlier *pb.User) *pb.User {
	if user := r.User(earlier.Name); user != nil && proto.Equal(user.Created, earlier.Created) {
		return user
	}
	return &pb.User{Name: earlier.Name, Revoked: true}
}

func (r *Registry) effective(record *state.User) *pb.User {
	user := record.GetUser()
	extra := (*r.configured.Load())[user.GetName()]
	if user == nil || (extra == nil && len(record.ProviderGroups) == 0) {
		return user
	}
	user = proto.CloneOf(user)
	user.Account, user.Data = cmp.Or(user.Account, extra.GetAccount()), union(user.Data, extra.GetData())
	for _, group := range record.ProviderGroups {
		if !slices.Contains(record.User.Groups, group) {
			user.Groups = append(user.Groups, group)
		}
	}
	return user
}

// Users lists all users by name.
func (r *Registry) Users() (users []*pb.User) {
	for _, name := range slices.Sorted(maps.Keys(r.users.all())) {
		users = append(users, r.User(name))
	}
	return users
}

// AddUser makes a user and returns their token. One who logs in at the provider, which is issuer, gets none.
func (r *Registry) AddUser(request *pb.AddUserRequest, issuer string, now time.Time) (secret string, err error) {
	user := &pb.User{Name: request.Name, Admin: request.Admin, Account: request.Account, Created: timestamppb.New(now)}
	err = cmp.Or(
		refusal.Invalid.Wrap(ids.CheckName("user", user.Name)),
		checkAccount(user.Account),
		editGroups(user, &pb.ListEdit{Add: request.Groups}))
	if err != nil {
		return "", err
	}
	r.writing.Lock()
	defer r.writing.Unlock()
	if r.users.get(user.Name) != nil {
		return "", refusal.Exists.Errorf("user %s exists; for a new credential run: bobbin admin user rotate %[1]s",
			user.Name)
	}
	record := &state.User{User: user}
	if request.Subject != "" {
		err = r.link(record, issuer, request.Subject)
	} else {
		secret, err = issue(record, NewToken(user.Name, clientFileToken, now, request.Lifetime.AsDuration()))
	}
	if err != nil {
		return "", err
	}
	// A request that was under way when an earlier user of this name was removed may have left something.
	if err := r.removeOwnedBy(user.Name); err != nil {
		return "", err
	}
	return secret, r.putUser(record)
}

// UpdateUser changes a user's groups, account or role, or who logs in as them at issuer.
func (r *Registry) UpdateUser(request *pb.UpdateUserRequest, issuer string) error {
	return r.changeUser(request.Name, func(record *state.User) error {
		if request.Subject != nil {
			if err := r.link(record, issuer, *request.Subject); err != nil {
				return err
			}
		}
		for _, group := range request.Groups.GetRemove() {
			if slices.Contains(record.ProviderGroups, group) && !slices.Contains(record.User.Groups, group) {
				return refusal.WrongState.Errorf("the provider puts %s in group %s; change it there", request.Name, group)
			}
		}
		if request.Admin != nil {
			record.User.Admin = *request.Admin
		}
		if request.Account != nil {
			record.User.Account = *request.Account
		}
		return cmp.Or(checkAccount(record.User.Account), editGroups(record.User, request.Groups))
	})
}

// RevokeUser leaves a user without tokens, and unable to log in. They keep their name and all they own.
func (r *Registry) RevokeUser(name string) error {
	return r.changeUser(name, func(record *state.User) error {
		record.User.Revoked = true
		dropAllTokens(record)
		return nil
	})
}

// RotateUser replaces all of a user's tokens with one, and returns it. With a lifetime of zero it never expires.
func (r *Registry) RotateUser(name string, now time.Time, lifetime time.Duration) (secret string, err error) {
	err = r.changeUser(name, func(record *state.User) (err error) {
		record.User.Revoked = false
		dropAllTokens(record)
		secret, err = issue(record, NewToken(name, clientFileToken, now, lifetime))
		return err
	})
	return secret, err
}

// EditUserData grants and revokes a user's paths.
func (r *Registry) EditUserData(name string, read, write *pb.ListEdit) error {
	return r.changeUser(name, func(record *state.User) error { return editData(&record.User.Data, read, write) })
}

func (r *Registry) changeUser(name string, change func(*state.User) error) error {
	r.writing.Lock()
	defer r.writing.Unlock()
	record := r.users.draft(name)
	if record.User == nil {
		return refusal.NotFound.Errorf("there is no user %.80q", name)
	}
	if err := change(record); err != nil {
		return err
	}
	if !canAdminister(r.users.get(name)) || canAdminister(record) {
		return r.putUser(record)
	}
	for other, stored := range r.users.all() {
		if other != name && canAdminister(stored) {
			return r.putUser(record)
		}
	}
	return refusal.WrongState.Errorf("%s is the last administrator, and nobody would be left to act as one; add another first", name)
}

func canAdminister(record *state.User) bool {
	hasWayIn := len(tokensOf(record)) > 0 || record.User.Subject != ""
	return record.User.Admin && !record.User.Revoked && hasWayIn
}

func (r *Registry) putUser(record *state.User) error {
	if err := r.checkDerivedAccount(record.User.Name); err != nil {
		return err
	}
	before := r.users.get(record.User.Name)
	if err := r.users.put(record.User.Name, record); err != nil {
		return err
	}
	r.index(before, record)
	return nil
}

// editGroups keeps the order in which groups were added: the first is the primary one.
func editGroups(user *pb.User, change *pb.ListEdit) error {
	set := user.Groups
	if err := edit(&set, change, maxGroups, checkGroup); err != nil {
		return err
	}
	var ordered []string
	for _, group := range slices.Concat(user.Groups, change.GetAdd()) {
		if slices.Contains(set, group) && !slices.Contains(ordered, group) {
			ordered = append(ordered, group)
		}
	}
	user.Groups = ordered
	return nil
}

func checkGroup(name string) error { return ids.CheckName("group", name) }

func checkAccount(name string) error {
	if name == "" {
		return nil
	}
	return refusal.Invalid.Wrap(ids.CheckAccount(name))
}

func editData(data **pb.DataAccess, read, write *pb.ListEdit) error {
	*data = union(*data)
	err := cmp.Or(
		edit(&(*data).Read, read, maxPaths, protocol.CheckPath),
		edit(&(*data).Write, write, maxPaths, protocol.CheckPath))
	if refusal.KindOf(err) == refusal.NotFound {
		return refusal.NotFound.Errorf("%w of what was granted by command; a grant in the config file is taken back there",
			err)
	}
	return err
}

func union(parts ...*pb.DataAccess) *pb.DataAccess {
	var read, write []string
	for _, part := range parts {
		read, write = append(read, part.GetRead()...), append(write, part.GetWrite()...)
	}
	slices.Sort(read)
	slices.Sort(write)
	return &pb.DataAccess{Read: slices.Compact(read), Write: slices.Compact(write)}
}
