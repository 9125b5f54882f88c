package registry

import (
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/auth"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/refusal"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

const (
	// maxTokens bounds the tokens that were made for one user, and separately those from their logins.
	maxTokens    = 100
	maxTokenName = 100 // characters
	// A token's id is the start of its hash.
	tokenIDLength = 16
	// clientFileToken is the name of the token that a user gets on being added or rotated.
	clientFileToken = "client file"
)

// Authenticate returns the user and the token that a secret belongs to, or nils.
// The caller checks whether the token has [Expired].
func (r *Registry) Authenticate(secret string) (*pb.User, *pb.UserToken) {
	hash := auth.Hash(secret)
	name, known := r.byHash.Load(hash)
	if !known {
		return nil, nil
	}
	record := r.users.get(name.(string))
	for _, token := range tokensOf(record) {
		if token.Hash == hash {
			return r.effective(record), token.Token
		}
	}
	return nil, nil
}

// Expired reports whether a token's time is over.
func Expired(token *pb.UserToken, now time.Time) bool {
	return token.Expires != nil && !now.Before(token.Expires.AsTime())
}

// Tokens lists the tokens that have not expired: one user's, or everyone's if user is empty.
func (r *Registry) Tokens(user string, now time.Time) (tokens []*pb.UserToken) {
	records := r.users.all()
	for _, name := range slices.Sorted(maps.Keys(records)) {
		if user != "" && user != name {
			continue
		}
		for _, token := range tokensOf(records[name]) {
			if !Expired(token.Token, now) {
				tokens = append(tokens, token.Token)
			}
		}
	}
	return tokens
}

// CreateToken gives a user the token that is described, fills in its id, and returns its secret.
// by is the token of the caller.
func (r *Registry) CreateToken(token, by *pb.UserToken) (secret string, err error) {
	if err := checkTokenName(token.Name); err != nil {
		return "", err
	}
	r.tenants.Lock()
	defer r.tenants.Unlock()
	err = r.changeUser(token.User, func(record *state.User) (err error) {
		// A request that was under way when its token was revoked must not leave a successor behind.
		isCaller := func(stored *state.Token) bool { return stored.Token.Id == by.Id }
		if !slices.ContainsFunc(tokensOf(r.users.get(by.User)), isCaller) {
			return refusal.Forbidden.Errorf("your token has been revoked")
		}
		if record.User.Revoked {
			return refusal.WrongState.Errorf("%s is revoked; to let them back in run: bobbin admin user rotate %[1]s", token.User)
		}
		secret, err = issue(record, token)
		return err
	})
	return secret, err
}

// RevokeToken withdraws one of a user's tokens.
func (r *Registry) RevokeToken(user, id string, now time.Time) error {
	r.tenants.Lock()
	defer r.tenants.Unlock()
	return r.changeUser(user, func(record *state.User) error {
		dropTokens(record, func(token *pb.UserToken) bool { return token.Id == id || Expired(token, now) })
		return nil
	})
}

// NewToken describes a token that is about to be made. With a lifetime of zero it never expires.
func NewToken(user, name string, now time.Time, lifetime time.Duration) *pb.UserToken {
	token := &pb.UserToken{User: user, Name: name, Created: timestamppb.New(now)}
	if lifetime != 0 {
		token.Expires = timestamppb.New(now.Add(lifetime))
	}
	return token
}

// issue adds a token to a record, and returns its secret. At the limit, a login ends the user's
// oldest login, since nobody could revoke one without logging in first.
func issue(record *state.User, token *pb.UserToken) (string, error) {
	dropTokens(record, func(old *pb.UserToken) bool { return Expired(old, token.Created.AsTime()) })
	sameKind := slices.DeleteFunc(tokensOf(record), func(old *state.Token) bool { return old.Token.FromLogin != token.FromLogin })
	if len(sameKind) >= maxTokens {
		if !token.FromLogin {
			return "", refusal.OverLimit.Errorf("%s has %d tokens, which is the limit; end some with: bobbin token revoke",
				token.User, maxTokens)
		}
		dropTokens(record, func(old *pb.UserToken) bool { return old.Id == sameKind[0].Token.Id })
	}
	secret := auth.NewSecret(auth.UserSecret)
	if token.FromLogin {
		secret = auth.NewSecret(auth.LoginSecret)
	}
	hash := auth.Hash(secret)
	token.Id = hash[:tokenIDLength]
	record.Tokens = append(record.Tokens, &state.Token{Hash: hash, Token: token})
	return secret, nil
}

// tokensOf returns all the tokens of a record, which may be nil, oldest first.
func tokensOf(record *state.User) (tokens []*state.Token) {
	if hash := record.GetTokenHash(); hash != "" {
		token := &pb.UserToken{Id: hash[:min(len(hash), tokenIDLength)], User: record.User.Name, Name: clientFileToken}
		tokens = append(tokens, &state.Token{Hash: hash, Token: token})
	}
	return append(tokens, record.GetTokens()...)
}

func dropTokens(record *state.User, drop func(*pb.UserToken) bool) {
	if record.TokenHash != "" && drop(tokensOf(record)[0].Token) {
		record.TokenHash = ""
	}
	record.Tokens = slices.DeleteFunc(record.Tokens, func(token *state.Token) bool { return drop(token.Token) })
}

func dropAllTokens(record *state.User) { record.TokenHash, record.Tokens = "", nil }

// index makes byHash follow a change of a user's record. Either record may be nil.
func (r *Registry) index(before, after *state.User) {
	kept := map[string]bool{}
	for _, token := range tokensOf(after) {
		kept[token.Hash] = true
		r.byHash.Store(token.Hash, after.User.Name)
	}
	for _, token := range tokensOf(before) {
		if !kept[token.Hash] {
			r.byHash.Delete(token.Hash)
		}
	}
}

func checkTokenName(name string) error {
	hasControl := slices.ContainsFunc([]rune(name), unicode.IsControl)
	if name == "" || utf8.RuneCountInString(name) > maxTokenName || hasControl {
		return refusal.Invalid.Errorf("a token's name must be 1 to %d characters, on one line", maxTokenName)
	}
	return nil
}

// JoinTokens lists the join tokens that have not expired, by node.
func (r *Registry) JoinTokens(now time.Time) []*state.JoinToken {
	tokens := slices.SortedFunc(maps.Values(r.joinTokens.all()), func(a, b *state.JoinToken) int {
		return strings.Compare(a.Node, b.Node)
	})
	return slices.DeleteFunc(tokens, func(token *state.JoinToken) bool { return !now.Before(token.Expires.AsTime()) })
}

// A Replacement is a token with its secret.
type Replacement struct {
	Token  *pb.UserToken
	Secret string
}

// RotateAll ends every join token and login, and replaces each other token by one with the same
// name and expiry. The new secrets go to deliver first, and nothing changes if it fails.
func (r *Registry) RotateAll(now time.Time, deliver func([]Replacement) error) error {
	r.writing.Lock()
	defer r.writing.Unlock()
	var (
		records      []*state.User
		replacements []Replacement
	)
	for _, name := range slices.Sorted(maps.Keys(r.users.all())) {
		record := r.users.draft(name)
		old := tokensOf(record)
		dropAllTokens(record)
		for _, stored := range old {
			token := stored.Token
			if token.FromLogin || Expired(token, now) {
				continue
			}
			token.Created = timestamppb.New(now)
			secret, err := issue(record, token)
			if err != nil {
				return err
			}
			replacements = append(replacements, Replacement{token, secret})
		}
		records = append(records, record)
	}
	if err := deliver(replacements); err != nil {
		return err
	}
	for _, record := range records {
		if err := r.putUser(record); err != nil {
			return err
		}
	}
	return r.joinTokens.remove(slices.Collect(maps.Keys(r.joinTokens.all()))...)
}
