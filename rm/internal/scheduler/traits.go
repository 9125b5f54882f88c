package scheduler

import "slices"

// abilities counts a partition's usable nodes by what they can do.
type abilities struct {
	nodes  int
	levels map[int]int // It has several entries only during an upgrade.
	traits map[string]int
}

func (c *abilities) add(n *node, by int) {
	if c.levels == nil {
		c.levels, c.traits = map[int]int{}, map[string]int{}
	}
	c.nodes += by
	addCount(c.levels, n.level, by)
	for _, trait := range n.traits {
		addCount(c.traits, trait, by)
	}
}

func addCount[K comparable](counts map[K]int, key K, by int) {
	counts[key] += by
	if counts[key] == 0 {
		delete(counts, key)
	}
}

// allSuit reports whether every node has what an application needs.
func (c *abilities) allSuit(a *app) bool {
	for _, trait := range a.Needs {
		if c.traits[trait] < c.nodes {
			return false
		}
	}
	if a.MinFeatureLevel == 0 {
		return true
	}
	for level := range c.levels {
		if level < a.MinFeatureLevel {
			return false
		}
	}
	return true
}

// lacks returns the first of an application's needs that n does not meet, or "".
func (n *node) lacks(a *app) string {
	for _, trait := range a.Needs {
		if !slices.Contains(n.traits, trait) {
			return trait
		}
	}
	return ""
}

// avoidsNodes reports whether some usable nodes may be closed to the ask. What was found out
// about other asks of its size then does not hold for it.
func (ask *pendingAsk) avoidsNodes() bool {
	return len(ask.app.blacklist) > 0 || !ask.owner.partition.abilities.allSuit(ask.app)
}

// SetMinFeatureLevel changes [App.MinFeatureLevel], and cancels the application's asks.
func (s *Scheduler) SetMinFeatureLevel(id string, level int) error {
	a, err := s.app(id)
	if err != nil {
		return err
	}
	s.CancelAll(id)
	a.MinFeatureLevel = level
	return nil
}
