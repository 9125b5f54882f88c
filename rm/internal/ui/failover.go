package ui

import (
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
)

// A cookie belongs to one host. So when a page loses its ResourceManager, it asks the
// others which of them is active, and posts that one a ticket for its session.

const resumePattern = "POST /ui/resume"

// A handover is what a page needs for that.
type handover struct{ Peers, Ticket string }

// offerHandover returns nil without standbys. Otherwise it lets the page reach them.
func (v *visit) offerHandover() *handover {
	if v.me == nil || v.sessionSecret() == "" {
		return nil
	}
	peers := v.peers()
	if len(peers) == 0 {
		return nil
	}
	v.w.Header().Set("Content-Security-Policy", contentPolicy(peers))
	return &handover{strings.Join(peers, " "), base64.RawURLEncoding.EncodeToString(v.manager.Ticket(v.sessionSecret()))}
}

// peers are spelt as a browser spells an origin.
func (v *visit) peers() (origins []string) {
	for _, peer := range v.manager.Peers() {
		origins = append(origins, strings.ToLower(strings.TrimSuffix(strings.TrimSuffix(peer, "/"), ":443")))
	}
	return origins
}

// sayActive is never reached on a standby.
func sayActive(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Access-Control-Allow-Origin", "*")
	w.WriteHeader(http.StatusNoContent)
}

// resume leads to the login page unless the ticket is good, and comes from a page of this cluster.
func (v *visit) resume() error {
	if err := v.readForm(maxLogin); err != nil {
		return err
	}
	next := destination(v.r.PostFormValue("next"))
	ticket, _ := base64.RawURLEncoding.DecodeString(v.r.PostFormValue("ticket")) // A broken one is not redeemed.
	secret := v.manager.Redeem(ticket)
	if secret == "" || !slices.Contains(v.peers(), v.r.Header.Get("Origin")) {
		return v.redirect(next)
	}
	http.SetCookie(v.w, v.cookie(secret))
	return v.arrive(next)
}
