package master

import (
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/packfile"
)

// commit publishes the winners' files.
func (w *work) commit(out storage.Output) error {
	download, ok := out.(*packfile.Output)
	if !ok {
		return out.Commit(w.winners())
	}
	for _, s := range w.stages {
		for _, result := range s.results {
			if err := download.Add(result.file, result.GetParcel()); err != nil {
				return err
			}
		}
	}
	download.Publish = func(digest string) { w.result = digest }
	return download.Commit(w.winners())
}
