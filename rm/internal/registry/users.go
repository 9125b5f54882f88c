package registry

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/auth"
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

// Seed creates or updates the administrator that the config file names. Each hash from the file is
// applied only once. So a credential that was rotated by command stays so after a restart, and a
// new hash in the file replaces a lost credential.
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
	record.User.Admin, record.User.Revoked, record.TokenHash, record.ConfigHash = true, false, hash, hash
	return r.putUser(record)
}

// Authenticate returns the user whose credential this is, or nil.
func (r *Registry) Authenticate(secret string) *pb.User {
	hash := auth.Hash(secret)
	if name, ok := r.byHash.Load(hash); ok && r.users.get(name.(string)).GetTokenHash() == hash {
		return r.User(name.(string))
	}
	return nil
}

// User returns a user, with what the config file adds, or nil.
func (r *Registry) User(name string) *pb.User {
	user := r.users.get(name).GetUser()
	if extra := (*r.configured.Load())[name]; extra != nil && user != nil {
		user = proto.CloneOf(user)
		user.Account, user.Data = cmp.Or(user.Account, extra.Account), union(user.Data, extra.Data)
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

// AddUser makes a user and returns their credential.
func (r *Registry) AddUser(request *pb.AddUserRequest, now time.Time) (string, error) {
	user := &pb.User{Name: request.Name, Admin: request.Admin, Account: request.Account, Created: timestamppb.New(now)}
	err := cmp.Or(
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
	secret := auth.NewSecret(auth.UserSecret)
	return secret, r.putUser(&state.User{User: user, TokenHash: auth.Hash(secret)})
}

// UpdateUser changes a user's groups, account or role.
func (r *Registry) UpdateUser(request *pb.UpdateUserRequest) error {
	return r.changeUser(request.Name, func(record *state.User) error {
		if request.Admin != nil {
			record.User.Admin = *request.Admin
		}
		if request.Account != nil {
			record.User.Account = *request.Account
		}
		return cmp.Or(checkAccount(record.User.Account), editGroups(record.User, request.Groups))
	})
}

// RevokeUser leaves a user without a credential. The name stays taken, so that
// nobody inherits their applications and bundles.
func (r *Registry) RevokeUser(name string) error {
	return r.changeUser(name, func(record *state.User) error {
		record.User.Revoked, record.TokenHash = true, ""
		return nil
	})
}

// RotateUser replaces a user's credential and returns the new one.
func (r *Registry) RotateUser(name string) (string, error) {
	secret := auth.NewSecret(auth.UserSecret)
	return secret, r.changeUser(name, func(record *state.User) error {
		record.User.Revoked, record.TokenHash = false, auth.Hash(secret)
		return nil
	})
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
	// Store the change only if some administrator is left after it.
	for other, stored := range r.users.all() {
		if other == name {
			stored = record
		}
		if stored.User.Admin && !stored.User.Revoked {
			return r.putUser(record)
		}
	}
	return refusal.WrongState.Errorf("%s is the last administrator; add another first", name)
}

func (r *Registry) putUser(record *state.User) error {
	if err := r.checkDerivedAccount(record.User.Name); err != nil {
		return err
	}
	before := r.users.get(record.User.Name).GetTokenHash()
	if err := r.users.put(record.User.Name, record); err != nil {
		return err
	}
	r.byHash.Store(record.TokenHash, record.User.Name)
	if before != record.TokenHash {
		r.byHash.Delete(before)
	}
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
