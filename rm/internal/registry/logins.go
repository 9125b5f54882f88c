package registry

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/ids"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/refusal"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

const (
	maxProviderGroups = 1000
	maxSubject        = 255 // bytes, as in OpenID Connect
)

// A Login is a person for whom an OpenID Connect provider has vouched.
type Login struct {
	// Issuer and Subject say who it is. Nothing else does, since people can often choose their names.
	Issuer, Subject string
	// Name is the name for a new user. NameIsReserved says that the config file gives it rights.
	Name           string
	NameIsReserved bool
	Groups         []string

	TokenName string
	Lifetime  time.Duration
}

// LogIn gives a token to the user who belongs to a login, and replaces their groups from the
// provider. At the first login it adds the user.
func (r *Registry) LogIn(login Login, now time.Time) (*pb.FinishLoginResponse, error) {
	if err := cmp.Or(checkTokenName(login.TokenName), checkSubject(login.Subject)); err != nil {
		return nil, err
	}
	response := &pb.FinishLoginResponse{}
	var groups []string
	for _, group := range slices.Compact(slices.Sorted(slices.Values(login.Groups))) {
		if checkGroup(group) == nil {
			groups = append(groups, group)
		} else {
			response.IgnoredGroups = append(response.IgnoredGroups, group)
		}
	}
	if len(groups) > maxProviderGroups {
		return nil, refusal.Forbidden.Errorf("the provider names %d groups, and the limit is %d; have it send only those "+
			"that the cluster uses", len(groups), maxProviderGroups)
	}

	defer r.writeForTenant()()
	record, err := r.recordFor(login, now)
	if err != nil {
		return nil, err
	}
	record.ProviderGroups = groups
	response.Token = NewToken(record.User.Name, login.TokenName, now, login.Lifetime)
	response.Token.FromLogin = true
	if response.Secret, err = issue(record, response.Token); err != nil {
		return nil, err
	}
	response.User = r.effective(record)
	return response, r.putUser(record)
}

// recordFor returns a draft of the record that a login belongs to, or a new one.
func (r *Registry) recordFor(login Login, now time.Time) (*state.User, error) {
	if name := r.linkedTo(login.Issuer, login.Subject); name != "" {
		record := r.users.draft(name)
		if record.User.Revoked {
			return nil, refusal.Forbidden.Errorf("an administrator has revoked your user, %s", name)
		}
		return record, nil
	}
	if err := r.checkNewName(login); err != nil {
		return nil, refusal.Forbidden.Errorf("%w. Ask an administrator to link you to a user, with `bobbin admin user add` or "+
			"`update` and --subject %q", err, login.Subject)
	}
	user := &pb.User{
		Name: login.Name, Issuer: login.Issuer, Subject: login.Subject, SelfRegistered: true, Created: timestamppb.New(now),
	}
	return &state.User{User: user}, r.removeOwnedBy(login.Name)
}

// checkNewName refuses a name that would give its bearer someone else's rights, or let them pose
// as someone else.
func (r *Registry) checkNewName(login Login) error {
	if err := ids.CheckName("user", login.Name); err != nil {
		return err
	}
	for name := range r.users.all() {
		if strings.EqualFold(name, login.Name) {
			return fmt.Errorf("the cluster already has a user called %s", name)
		}
	}
	if login.NameIsReserved || len(r.queuesThatList(login.Name)) > 0 {
		return fmt.Errorf("the name %s has been given rights on the cluster", login.Name)
	}
	return nil
}

// linkedTo returns the name of the user that a person logs in as, or "".
func (r *Registry) linkedTo(issuer, subject string) string {
	for name, record := range r.users.all() {
		if record.User.Issuer == issuer && record.User.Subject == subject {
			return name
		}
	}
	return ""
}

// link lets a person log in as a user, or nobody if subject is empty. Whoever was linked before
// loses their logins and their groups.
func (r *Registry) link(record *state.User, issuer, subject string) error {
	if subject == "" {
		issuer = ""
	} else if err := r.checkLink(record.User.Name, issuer, subject); err != nil {
		return err
	}
	if record.User.Issuer != issuer || record.User.Subject != subject {
		record.ProviderGroups = nil
		dropTokens(record, (*pb.UserToken).GetFromLogin)
	}
	record.User.Issuer, record.User.Subject, record.User.SelfRegistered = issuer, subject, false
	return nil
}

func (r *Registry) checkLink(name, issuer, subject string) error {
	if issuer == "" {
		return refusal.WrongState.Errorf("a subject is of no use without a provider; add oidc to the ResourceManager's config")
	}
	if other := r.linkedTo(issuer, subject); other != "" && other != name {
		return refusal.Exists.Errorf("subject %q logs in as %s; remove that user first, or give it --subject ''", subject, other)
	}
	return checkSubject(subject)
}

func checkSubject(subject string) error {
	if subject == "" || len(subject) > maxSubject || strings.ContainsFunc(subject, unicode.IsControl) {
		return refusal.Invalid.Errorf("a subject must be 1 to %d bytes, on one line", maxSubject)
	}
	return nil
}
