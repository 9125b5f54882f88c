package registry

import (
	"slices"
	"strings"
	"unicode"

	"github.com/bobbin-run/bobbin/rm/internal/refusal"
	"github.com/bobbin-run/bobbin/rm/internal/state"
)

const maxCordonReason = 200

// SetCordon keeps new containers off a node, or lets them on again if cordon is nil. A cordon
// without a reason keeps that of the one before.
func (r *Registry) SetCordon(node string, cordon *state.Cordon) error {
	if reason := cordon.GetReason(); len(reason) > maxCordonReason || strings.ContainsFunc(reason, unicode.IsControl) {
		return refusal.Invalid.Errorf("the reason must be one line of at most %d bytes", maxCordonReason)
	}
	return r.changeNodes(func(rules *state.NodeRules) error {
		switch {
		case slices.Contains(rules.Exclude, node):
			return refusal.WrongState.Errorf(
				"node %s is on the exclude list; let it back first, with: bobbin admin node exclude --remove %[1]s", node)
		case cordon == nil:
			delete(rules.Cordons, node)
			return nil
		case cordon.Reason == "":
			cordon.Reason = rules.Cordons[node].GetReason()
		}
		rules.Cordons = with(rules.Cordons, node, cordon)
		return nil
	})
}
