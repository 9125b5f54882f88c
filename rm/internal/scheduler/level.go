package scheduler

// levelCounts holds how many nodes have each feature level. It has several entries only during an upgrade.
type levelCounts map[int]int

func (c *levelCounts) add(level, by int) {
	if *c == nil {
		*c = levelCounts{}
	}
	(*c)[level] += by
	if (*c)[level] == 0 {
		delete(*c, level)
	}
}

func (c *levelCounts) anyBelow(level int) bool {
	for have := range *c {
		if have < level {
			return true
		}
	}
	return false
}

// avoidsNodes reports whether some usable nodes may be closed to the ask. What was found out
// about other asks of its size then does not hold for it.
func (ask *pendingAsk) avoidsNodes() bool {
	level := ask.app.MinFeatureLevel
	return len(ask.app.blacklist) > 0 || level > 0 && ask.owner.partition.levels.anyBelow(level)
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
