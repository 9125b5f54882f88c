package rpc

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

// AuthorityHeader is on every answer of the active ResourceManager. From it, nodes and clients
// learn of a rotation without asking.
const AuthorityHeader = "Bobbin-Authority"

// FormatAuthority spells the ids of the trusted authorities, and that of the one that signs.
func FormatAuthority(trusted []string, signer string) string {
	return strings.Join(trusted, ",") + " " + signer
}

// An announcement is what a ResourceManager has said in its [AuthorityHeader].
type announcement struct{ term, trusted, signer string }

// announcements keeps the latest announcement that a [Manager] has seen.
type announcements struct {
	latest  atomic.Pointer[announcement] // nil until there has been one
	changed chan struct{}                // holds a signal while a change is unread

	following sync.Mutex
	followed  string // the trusted ids of the last announcement that was acted on
}

func (a *announcements) note(header http.Header) {
	trusted, signer, found := strings.Cut(header.Get(AuthorityHeader), " ")
	heard := announcement{header.Get(TermHeader), trusted, signer}
	if latest := a.latest.Load(); !found || latest != nil && *latest == heard {
		return
	}
	a.latest.Store(new(heard))
	select {
	case a.changed <- struct{}{}:
	default:
	}
}

func (m *Manager) authorityService() bobbinv1connect.AuthorityServiceClient {
	return bobbinv1connect.NewAuthorityServiceClient(m, ManagerURL, ClientOptions())
}

// FollowAuthority makes the identity trust the authorities that the ResourceManager's last answer
// announced. It returns them, in PEM, if that changed anything. It calls out only after a change.
func (m *Manager) FollowAuthority(ctx context.Context) (ca string, _ error) {
	a := &m.announcements
	a.following.Lock()
	defer a.following.Unlock()
	latest := a.latest.Load()
	if latest == nil || latest.trusted == a.followed || m.identity.TrustsSystem() {
		return "", nil
	}
	if latest.trusted != strings.Join(m.identity.Trusted(), ",") {
		response, err := m.authorityService().GetAuthority(ctx, &pb.GetAuthorityRequest{})
		if err != nil {
			return "", err
		}
		before := m.identity.PEM()
		if err := m.identity.Follow(response.Ca); err != nil {
			return "", err
		}
		if after := m.identity.PEM(); after != before {
			ca = after
		}
	}
	a.followed = latest.trusted
	return ca, nil
}

// CA returns the certificates, in PEM, by which the cluster's daemons are verified.
func (m *Manager) CA(ctx context.Context) (string, error) {
	if m.identity.TrustsSystem() {
		response, err := m.authorityService().GetAuthority(ctx, &pb.GetAuthorityRequest{})
		return response.GetCa(), err
	}
	_, err := m.FollowAuthority(ctx)
	return m.identity.PEM(), err
}
