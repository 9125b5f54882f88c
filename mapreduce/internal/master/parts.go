package master

import (
	"fmt"
	"log/slog"

	"github.com/bobbin-run/bobbin/internal/storage"
)

// stagedFiles are the files that wait for the commit, by the names of their attempts.
type stagedFiles map[string][]storage.Part

func byAttempt(parts []storage.Part) stagedFiles {
	staged := stagedFiles{}
	for _, part := range parts {
		staged[part.Attempt] = append(staged[part.Attempt], part)
	}
	return staged
}

// parts returns the files that a task reported, or an error if the staged ones differ.
func (o outcome) parts(staged stagedFiles) ([]storage.Part, error) {
	found := staged[o.file]
	if len(o.GetOutputFiles()) == 0 { // In journal format 1, a task only counted its files.
		if len(found) != int(o.GetFiles()) {
			return nil, fmt.Errorf("%s wrote %d files, and %d are there to commit: run the job again", o.file, o.GetFiles(), len(found))
		}
		return found, nil
	}
	parts := make([]storage.Part, len(o.OutputFiles))
	for i, file := range o.OutputFiles {
		parts[i] = storage.Part{Attempt: o.file, Name: file.Name, Size: file.Size}
	}
	return parts, storage.CheckParts(parts, found)
}

// parts lists the files that make the output.
func (w *work) parts(staged stagedFiles) (all []storage.Part, err error) {
	chosen := map[string]bool{}
	for _, name := range w.winners() {
		chosen[name] = true
	}
	for _, s := range w.stages[firstStage:] {
		for _, result := range s.results {
			if !chosen[result.file] {
				continue
			}
			parts, err := result.parts(staged)
			if err != nil {
				return nil, err
			}
			all = append(all, parts...)
		}
	}
	return all, nil
}

// dropDamaged makes every task run again whose files are not staged as it left
// them, and reports whether there was one.
func (w *work) dropDamaged(staged stagedFiles) (dropped bool) {
	for number := firstStage; number < len(w.stages); number++ {
		var damage error
		for i, result := range w.stages[number].results {
			if _, err := result.parts(staged); err != nil {
				w.tracker.Revoke(number, i)
				damage = err
			}
		}
		if damage != nil {
			slog.Warn("tasks run again, since their files are missing or damaged", "stage", w.stages[number].name, "example", damage)
			w.rollBack(number) // A map that set bad records aside runs again only if a later stage needs it.
			dropped = true
		}
	}
	return dropped
}
