package master

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// describeReuse says how many of a stage's tasks an incremental run would reuse, and why not the others.
func (w *work) describeReuse(s *stage) string {
	switch reused := int(s.totals.reused + s.totals.skipped); {
	case w.reuse == nil:
		return "nothing, since " + w.noReuse
	case repeatsSteps(w.plan):
		return "nothing, since the first release built the job: build it again"
	case reused == len(s.results):
		return "every task"
	case reused > 0:
		return fmt.Sprintf("%d of %s; the others run, since %s", reused, plural(len(s.results), "task"), w.whyNotReused(s))
	}
	for _, parent := range s.parents[1:] {
		before := &w.stages[parent]
		if before.round > 0 && s.round == 0 {
			return "what still holds after the loop"
		}
		if int(before.totals.reused+before.totals.skipped) < len(before.results) && len(w.reuse.changedSettings()) == 0 {
			return fmt.Sprintf("each task whose records are the same once stage %d has run", parent-firstStage+1)
		}
	}
	return "nothing, since " + w.whyNotReused(s)
}

func (r *reuser) changedSettings() []string {
	if len(r.last.Settings) == 0 {
		return []string{"no earlier run of this job is known"}
	}
	changes := differences(r.last.Settings, r.next.Settings)
	if r.last.Reducers != r.next.Reducers {
		changes = append(changes, fmt.Sprintf("the reducers were %d and are %d", r.last.Reducers, r.next.Reducers))
	}
	return changes
}

func (w *work) whyNotReused(s *stage) string {
	const shown = 5
	r := w.reuse
	changes := r.changedSettings()
	if len(changes) == 0 && s.Source.Format.IsFiles() {
		own := map[string][]byte{}
		for i, split := range s.splits {
			for _, piece := range split {
				if path := strings.ToValidUTF8(piece.Path, "?"); s.results[i].Result == nil {
					own[path] = r.next.Files[path]
				}
			}
		}
		before := maps.Clone(r.last.Files)
		maps.DeleteFunc(before, func(path string, _ []byte) bool { return own[path] == nil })
		changes = differences(before, own)
	}
	switch {
	case len(changes) > shown:
		return fmt.Sprintf("%s, and %d more", strings.Join(changes[:shown], ", "), len(changes)-shown)
	case len(changes) > 0:
		return strings.Join(changes, ", ")
	case len(s.parents) > 1 && len(differences(r.last.Files, r.next.Files)) > 0:
		return "what they get from earlier stages has changed: " + differences(r.last.Files, r.next.Files)[0]
	}
	return "their results are not kept: they were evicted or cleared, or were never finished"
}

// differences compares digests by their names.
func differences(before, now map[string][]byte) (changes []string) {
	for name, digest := range now {
		if before[name] == nil {
			changes = append(changes, name+" is new")
		} else if !bytes.Equal(before[name], digest) {
			changes = append(changes, name+" has changed")
		}
	}
	for name := range before {
		if now[name] == nil {
			changes = append(changes, name+" is gone")
		}
	}
	slices.Sort(changes)
	return changes
}
