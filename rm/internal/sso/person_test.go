package sso

import (
	"fmt"
	"strings"
	"testing"
)

func TestWhoIsAdmittedByAddress(t *testing.T) {
	p := &Provider{NameClaim: "email", GroupsClaim: "roles", Domain: "example.org", AllowedGroups: []string{"data"}}
	for _, test := range []struct {
		email           string
		verified, roles any
		want            string
	}{
		{"ana@example.org", true, []any{"web", "data"}, "{1 ana [web data]}"},
		{"ana@Example.ORG", "true", "data", "{1 ana [data]}"},
		{"ana@example.org", false, "data", "has not verified"},
		{"ana@example.org", nil, "data", "has not verified"},
		{"ana@example.org.test", true, "data", "only names that end in @example.org"},
		{"ana@example.org@other.test", true, "data", "only names that end in @example.org"},
		{"ana", true, "data", "only names that end in @example.org"},
		{"", true, "data", "oidc.name_claim"},
		{"ana@example.org", true, nil, "none of the groups"},
		{"ana@example.org", true, "*", "none of the groups"},
		{"ana@example.org", true, map[string]any{"data": true}, "oidc.groups_claim"},
	} {
		person, err := p.admit("1", claims{"email": test.email, "email_verified": test.verified, "roles": test.roles})
		if got := fmt.Sprint(person, err); !strings.Contains(got, test.want) {
			t.Errorf("%v: got %s", test, got)
		}
	}
}
