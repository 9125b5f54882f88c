package registry

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/ids"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/refusal"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

const maxNodeList = 50_000

// NodeRules returns the lists and labels in force. It may be nil.
func (r *Registry) NodeRules() *state.NodeRules { return r.nodes.get(onlyRow) }

// EditNodeLists changes the include and exclude lists.
func (r *Registry) EditNodeLists(include, exclude *pb.ListEdit) error {
	return r.changeNodes(func(rules *state.NodeRules) error {
		return cmp.Or(
			edit(&rules.Include, include, maxNodeList, ids.CheckNode),
			edit(&rules.Exclude, exclude, maxNodeList, ids.CheckNode))
	})
}

// Decommission excludes a node, which may finish its work until the given time.
func (r *Registry) Decommission(node string, until time.Time) error {
	return r.changeNodes(func(rules *state.NodeRules) error {
		rules.DrainUntil = with(rules.DrainUntil, node, timestamppb.New(until))
		return edit(&rules.Exclude, &pb.ListEdit{Add: []string{node}}, maxNodeList, ids.CheckNode)
	})
}

// SetNodeLabel overrides the label in a node's config.
func (r *Registry) SetNodeLabel(node, label string) error {
	if label != "" {
		if err := ids.CheckName("label", label); err != nil {
			return refusal.Invalid.Wrap(err)
		}
	}
	return r.changeNodes(func(rules *state.NodeRules) error {
		rules.Labels = with(rules.Labels, node, label)
		return nil
	})
}

func (r *Registry) changeNodes(change func(*state.NodeRules) error) error {
	r.writing.Lock()
	defer r.writing.Unlock()
	rules := r.nodes.draft(onlyRow)
	if err := change(rules); err != nil {
		return err
	}
	maps.DeleteFunc(rules.DrainUntil, func(node string, _ *timestamppb.Timestamp) bool {
		return !slices.Contains(rules.Exclude, node)
	})
	return r.nodes.put(onlyRow, rules)
}

func with[V any](m map[string]V, key string, value V) map[string]V {
	if m == nil {
		m = map[string]V{}
	}
	m[key] = value
	return m
}

// CreateJoinToken returns a secret that one node can trade for a certificate, once.
func (r *Registry) CreateJoinToken(node string, now, expires time.Time) (string, error) {
	if err := ids.CheckNode(node); err != nil {
		return "", refusal.Invalid.Wrap(err)
	}
	r.writing.Lock()
	defer r.writing.Unlock()
	var stale []string
	for hash, token := range r.joinTokens.all() {
		if token.Node == node || now.After(token.Expires.AsTime()) {
			stale = append(stale, hash)
		}
	}
	if err := r.joinTokens.remove(stale...); err != nil {
		return "", err
	}
	secret := auth.NewSecret(auth.JoinSecret)
	return secret, r.joinTokens.put(auth.Hash(secret), &state.JoinToken{Node: node, Expires: timestamppb.New(expires)})
}

// Joiner returns the node that a join token is for, or "" if it is unknown or has expired.
func (r *Registry) Joiner(secret string, now time.Time) string {
	if token := r.joinTokens.get(auth.Hash(secret)); token != nil && now.Before(token.Expires.AsTime()) {
		return token.Node
	}
	return ""
}

// SpendJoinToken ties a token to one certificate request. That request may be
// repeated, since its answer can be lost.
func (r *Registry) SpendJoinToken(secret string, request []byte) error {
	r.writing.Lock()
	defer r.writing.Unlock()
	token, sum := r.joinTokens.draft(auth.Hash(secret)), sha256.Sum256(request)
	spentOnAnother := token.SpentOn != nil && !bytes.Equal(token.SpentOn, sum[:])
	if token.Node == "" || spentOnAnother {
		return refusal.Forbidden.Errorf("the join token has been used; get another with: bobbin admin node token")
	}
	token.SpentOn = sum[:]
	return r.joinTokens.put(auth.Hash(secret), token)
}
