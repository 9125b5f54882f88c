package job

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/bobbin-run/bobbin/internal/storage"
)

// A Transfer says which of a job's paths are the client's, and so travel as
// packfiles. It never covers URLs.
type Transfer struct {
	// Inputs is the digest of the packfile that holds every input. No node is asked for one then.
	Inputs string
	Output bool
	// Expected is a sample of the inputs as the client sees them, if it takes the nodes to share its disk.
	Expected []ExpectedFile
}

// An ExpectedFile is a version that the master must find at a path.
type ExpectedFile struct {
	Path    string
	Version storage.Version
}

// OtherDisk is in the diagnostics of a job whose master did not find the expected files.
const OtherDisk = "the cluster's nodes do not see the submitter's files"

// CheckExpected fails if fsys holds other files than the client saw. One that
// may not be opened is left for the job to report.
func (t Transfer) CheckExpected(fsys storage.FS) error {
	const advice = "Add --upload to send them, or --remote-paths to read the nodes' own"
	for _, expected := range t.Expected {
		switch file, err := fsys.OpenVersion(expected.Path, expected.Version); {
		case err == nil:
			_ = file.Close() // nothing was written
		case errors.Is(err, fs.ErrNotExist):
			return fmt.Errorf("%s: %s is missing there. %s", OtherDisk, expected.Path, advice)
		case errors.Is(err, storage.ErrChanged):
			return fmt.Errorf("%s: %s differs there. %s", OtherDisk, expected.Path, advice)
		}
	}
	return nil
}
