package registry

import (
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/refusal"
)

// The kinds of daemon whose use of the authorities is kept.
const (
	NodeKind    = "node"
	ManagerKind = "resourcemanager"
)

const (
	// signerRow is the row whose issuer is the last authority that a rotation made the signer.
	signerRow = "signer"
	// auditedRow is the row that trusts the authorities that the audit log last named.
	auditedRow = "audited"
)

// SetAuthorityUse keeps what a daemon has reported. It writes only a change.
func (r *Registry) SetAuthorityUse(kind, name string, use *pb.AuthorityUse) error {
	return r.putAuthorityUse(kind+"/"+name, use)
}

func (r *Registry) putAuthorityUse(key string, use *pb.AuthorityUse) error {
	if proto.Equal(r.authorityUses.get(key), use) {
		return nil
	}
	defer r.writeForTenant()() // All nodes report at once, and must not hold up administrators.
	return r.authorityUses.put(key, use)
}

// AuthorityUses returns what the daemons of one kind last reported, by name.
func (r *Registry) AuthorityUses(kind string) map[string]*pb.AuthorityUse {
	uses := map[string]*pb.AuthorityUse{}
	for key, use := range r.authorityUses.all() {
		if name, ok := strings.CutPrefix(key, kind+"/"); ok {
			uses[name] = use
		}
	}
	return uses
}

// ForgetManager drops what a ResourceManager has reported.
func (r *Registry) ForgetManager(name string) error {
	r.writing.Lock()
	defer r.writing.Unlock()
	key := ManagerKind + "/" + name
	if r.authorityUses.get(key) == nil {
		return refusal.NotFound.Errorf("there is no ResourceManager %.300q; see: bobbin admin authority status", name)
	}
	return r.authorityUses.remove(key)
}

// Signer returns the id that [Registry.SetSigner] was last given, or "".
func (r *Registry) Signer() string { return r.authorityUses.get(signerRow).GetIssuer() }

// SetSigner records that a new authority has begun to sign.
func (r *Registry) SetSigner(id string) error {
	return r.putAuthorityUse(signerRow, &pb.AuthorityUse{Issuer: id})
}

// AuditedAuthorities returns the ids that [Registry.SetAuditedAuthorities] was last given.
func (r *Registry) AuditedAuthorities() []string { return r.authorityUses.get(auditedRow).GetTrusted() }

// SetAuditedAuthorities records that the audit log has named these authorities, so that a restart
// or a failover does not name them again.
func (r *Registry) SetAuditedAuthorities(ids []string) error {
	return r.putAuthorityUse(auditedRow, &pb.AuthorityUse{Trusted: ids})
}
