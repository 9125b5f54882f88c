package sso

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/bobbin-run/bobbin/rm/internal/refusal"
)

// A Person is someone whom the provider vouches for, and who may log in.
type Person struct {
	// Subject is the provider's id for them, which never changes or passes to another.
	Subject string
	// Name may be of their own choosing, and need not be valid as a user's name.
	Name   string
	Groups []string
}

type claims map[string]any

// identify checks the provider's tokens, and says whose they are. The device flow has no nonce.
func (c *conversation) identify(tokens *oauth2.Token, nonce string) (Person, error) {
	id, said, err := c.verify(tokens, nonce)
	if err != nil {
		return Person{}, refusal.Forbidden.Errorf("the ID token from %s is not accepted: %.300s", c.Name, err)
	}
	// Some providers put little more than the subject in an ID token.
	incomplete := said[c.NameClaim] == nil || said[c.GroupsClaim] == nil
	if incomplete && c.discovered.UserInfoEndpoint() != "" {
		more, err := c.userInfo(tokens, id.Subject)
		if err != nil {
			return Person{}, c.failed(fmt.Errorf("ask for the user's name and groups: %w", err))
		}
		maps.Copy(more, said)
		said = more
	}
	person, err := c.admit(id.Subject, said)
	return person, refusal.Forbidden.Wrap(err)
}

func (c *conversation) verify(tokens *oauth2.Token, nonce string) (id *oidc.IDToken, said claims, err error) {
	raw, _ := tokens.Extra("id_token").(string)
	if id, err = c.discovered.Verifier(&oidc.Config{ClientID: c.ClientID}).Verify(c.ctx, raw); err != nil {
		return nil, nil, err
	}
	if err := id.Claims(&said); err != nil {
		return nil, nil, err
	}
	if party, named := said["azp"]; named && party != c.ClientID {
		return nil, nil, errors.New("it was issued to another client")
	}
	if id.Nonce != nonce {
		return nil, nil, errors.New("its nonce is that of another login")
	}
	maps.DeleteFunc(said, func(_ string, value any) bool { return value == nil })
	return id, said, nil
}

func (c *conversation) userInfo(tokens *oauth2.Token, subject string) (said claims, err error) {
	info, err := c.discovered.UserInfo(c.ctx, oauth2.StaticTokenSource(tokens))
	if err != nil {
		return nil, err
	}
	if info.Subject != subject || subject == "" {
		return nil, errors.New("the answer is about someone else")
	}
	err = info.Claims(&said)
	return said, err
}

// admit reads a person from claims, unless they are not among those who may log in.
func (p *Provider) admit(subject string, said claims) (Person, error) {
	name, _ := said[p.NameClaim].(string)
	if name == "" {
		return Person{}, fmt.Errorf("%s did not send the claim %q, with your name; an administrator should check "+
			"oidc.name_claim and oidc.scopes", p.Name, p.NameClaim)
	}
	verified := said["email_verified"] == true || said["email_verified"] == "true" // some providers send text
	if p.NameClaim == "email" && !verified {
		return Person{}, fmt.Errorf("%s has not verified your address, %.100q", p.Name, name)
	}
	if p.Domain != "" {
		local, domain, _ := strings.Cut(name, "@")
		if !strings.EqualFold(domain, p.Domain) {
			return Person{}, fmt.Errorf("only names that end in @%s may log in, and yours is %.100q", p.Domain, name)
		}
		name = local
	}
	groups, err := groupsIn(said[p.GroupsClaim])
	if err != nil {
		return Person{}, fmt.Errorf("the claim %q from %s %w; an administrator should check oidc.groups_claim", p.GroupsClaim, p.Name, err)
	}
	admits := func(allowed string) bool { return allowed == "*" || slices.Contains(groups, allowed) }
	if !slices.ContainsFunc(p.AllowedGroups, admits) {
		return Person{}, fmt.Errorf("%.100q is in none of the groups that may log in (oidc.allowed_groups); "+
			"the claim %q names %d groups", name, p.GroupsClaim, len(groups))
	}
	return Person{Subject: subject, Name: name, Groups: groups}, nil
}

// groupsIn takes a list of names, or one name.
func groupsIn(claim any) (groups []string, err error) {
	list, isList := claim.([]any)
	if !isList && claim != nil {
		list = []any{claim}
	}
	for _, entry := range list {
		group, isText := entry.(string)
		if !isText {
			return nil, errors.New("is not a list of names")
		}
		groups = append(groups, group)
	}
	return groups, nil
}
