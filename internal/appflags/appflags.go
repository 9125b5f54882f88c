// Package appflags holds the flags that every application takes, whoever submits it:
// the command line, the web UI or a client of the ResourceManager.
package appflags

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/bobbin-run/bobbin/internal/protocol"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// Flags are their values.
type Flags struct {
	Name, Queue, Label    string
	priority, attempts    int32
	view, modify, secrets []string
}

// Register adds the flags to a set.
func (f *Flags) Register(flags *pflag.FlagSet) {
	flags.StringVar(&f.Name, "name", "", "what listings call the application")
	flags.StringVar(&f.Queue, "queue", "", "queue to run in (default: as the cluster's placement rules say)")
	flags.Int32Var(&f.priority, "priority", 0, "higher goes first within the queue")
	flags.Int32Var(&f.attempts, "attempts", 0, "how many masters may be started, if they crash (default: 2)")
	flags.StringVar(&f.Label, "label", "", "run on the nodes that have this label")
	flags.StringSliceVar(&f.view, "allow-view", nil, "`who` else may see the application: a user, @group or *")
	flags.StringSliceVar(&f.modify, "allow-modify", nil, "`who` else may kill or move it: a user, @group or *")
	flags.StringArrayVar(&f.secrets, "secret", nil,
		"give the tasks one of your secrets, as `NAME`, NAME:env=VARIABLE, NAME:file or NAME:file=VARIABLE; may be repeated")
}

// Check says which flag has a bad value, if any.
func (f *Flags) Check() error { return f.Apply(&pb.Submission{}) }

// Apply changes a submission as the flags say.
func (f *Flags) Apply(s *pb.Submission) error {
	if f.attempts < 0 {
		return errors.New("--attempts must be above zero")
	}
	s.Name = strings.ToValidUTF8(cmp.Or(f.Name, s.Name), "?")
	s.Queue, s.Label, s.Priority = cmp.Or(f.Queue, s.Queue), cmp.Or(f.Label, s.Label), cmp.Or(f.priority, s.Priority)
	s.MaxAttempts = cmp.Or(f.attempts, s.MaxAttempts)
	s.ViewAcl, s.ModifyAcl = append(s.ViewAcl, f.view...), append(s.ModifyAcl, f.modify...)
	for _, entry := range f.secrets {
		use, err := protocol.ParseSecretUse(entry)
		if err != nil {
			return fmt.Errorf("--secret: %w", err)
		}
		s.Secrets = append(s.Secrets, use)
	}
	return nil
}
