package service

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/url"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/rpc"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/registry"
)

// Bounds on the parts of messages that the ResourceManager keeps.
const (
	maxText        = 1024 // a name, a type, a queue, a URL, a reason for a kill
	maxDiagnostics = 64 << 10
	maxPrograms    = 64
	maxBlobs       = 2000
	maxProgress    = 512 * resource.KiB
	maxChanges     = 20_000 // asks, cancels or releases in one call
)

func invalid(err error) error {
	if err == nil {
		return nil
	}
	return connect.NewError(connect.CodeInvalidArgument, err)
}

func labelled(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", what, err)
}

func checkText(what, text string) error {
	if len(text) > maxText {
		return fmt.Errorf("the %s is longer than %d bytes", what, maxText)
	}
	return nil
}

func checkEach(what string, list []string, limit int, check func(string) error) error {
	if len(list) > limit {
		return fmt.Errorf("%s: the limit is %d entries", what, limit)
	}
	for _, entry := range list {
		if err := check(entry); err != nil {
			return labelled(what, err)
		}
	}
	return nil
}

func checkLabel(label string) error {
	if label == "" {
		return nil
	}
	return ids.CheckName("label", label)
}

func checkSubmission(request *pb.SubmitApplicationRequest, maxAttempts int) error {
	s := request.Submission
	switch {
	case request.RequestId == "":
		return errors.New("the request needs an id, so that it can be repeated safely")
	case s == nil:
		return errors.New("the request holds no submission")
	case proto.Size(s.Job) > maxJob:
		return fmt.Errorf("the description of a job is limited to %d MiB", maxJob>>20)
	case s.MaxAttempts < 0 || int(s.MaxAttempts) > maxAttempts:
		return fmt.Errorf("a master may have up to %d attempts (limits.master_attempts)", maxAttempts)
	}
	var task error
	if s.TaskResource != nil {
		task = protocol.CheckResource(s.TaskResource)
	}
	return cmp.Or(
		checkText("request id", request.RequestId), checkText("name", s.Name),
		checkText("type", s.Type), checkText("queue", s.Queue),
		checkLabel(s.Label),
		checkMaster(s), checkPrograms(s.Programs),
		labelled("the tasks' size", task),
		checkEach("blobs", s.Blobs, maxBlobs, ids.CheckDigest),
		checkEach("temporary_blobs", s.TemporaryBlobs, maxBlobs, ids.CheckDigest),
		checkEach("view_acl", s.ViewAcl, registry.MaxACL, registry.CheckACLEntry),
		checkEach("modify_acl", s.ModifyAcl, registry.MaxACL, registry.CheckACLEntry),
	)
}

func checkMaster(s *pb.Submission) error {
	if !s.Unmanaged {
		return cmp.Or(
			labelled("the master", protocol.CheckLaunch(s.Master)),
			labelled("the master's size", protocol.CheckResource(s.MasterResource)))
	}
	if s.Master != nil || s.MasterResource != nil {
		return errors.New("an unmanaged master has no launch and no size")
	}
	if silence := s.MasterSilence.AsDuration(); s.MasterSilence != nil && (silence < time.Minute || silence > time.Hour) {
		return errors.New("an unmanaged master's silence must be from a minute to an hour")
	}
	return nil
}

func checkPrograms(programs map[string]*pb.Launch) error {
	size := 0
	for _, launch := range programs {
		size += proto.Size(launch)
	}
	if resource.Bytes(size) > protocol.MaxLaunch {
		return fmt.Errorf("the programs' launches are together larger than the limit of %v", protocol.MaxLaunch)
	}
	return checkEach("programs", slices.Sorted(maps.Keys(programs)), maxPrograms, func(name string) error {
		return cmp.Or(ids.CheckName("program", name), labelled(name, protocol.CheckLaunch(programs[name])))
	})
}

func checkTrackingURL(text string) error {
	if text == "" {
		return nil
	}
	if u, err := url.Parse(text); err != nil || (u.Scheme != "http" && u.Scheme != "https") {
		return errors.New("the tracking URL must start with http:// or https://")
	}
	return checkText("tracking URL", text)
}

// containerOf returns a check that accepts the ids of one application's containers.
func containerOf(app ids.Application) func(string) error {
	return func(name string) error {
		id, err := ids.ParseContainer(name)
		if err == nil && id.Application != app {
			return fmt.Errorf("%v is not a container of %v", id, app)
		}
		return err
	}
}

func checkAllocate(request *pb.AllocateRequest) error {
	if max(len(request.Asks), len(request.Cancels), len(request.Releases)) > maxChanges {
		return fmt.Errorf("one call may carry %d asks, and as many cancels and releases", maxChanges)
	}
	if slices.ContainsFunc(request.Asks, func(a *pb.Ask) bool { return a.Id == 0 }) {
		return errors.New("an ask needs an id above zero")
	}
	return cmp.Or(checkProgress(request.Progress), checkTrackingURL(request.GetTrackingUrl()), checkTasks(request.Tasks))
}

func checkProgress(progress *pb.Progress) error {
	if fraction := progress.GetFraction(); math.IsNaN(fraction) || fraction < 0 || fraction > 1 {
		return fmt.Errorf("progress must be from 0 to 1, not %v", fraction)
	}
	if result := progress.GetResult(); result != "" && ids.CheckDigest(result) != nil {
		return errors.New("the result must be the digest of a blob")
	}
	if resource.Bytes(proto.Size(progress)) > maxProgress {
		return fmt.Errorf("the status, stages and counters are larger than the limit of %v", maxProgress)
	}
	return nil
}

func checkRegistration(request *pb.RegisterNodeRequest) error {
	_, err := rpc.ParseAddress(request.Address)
	return cmp.Or(err, labelled("capacity", protocol.CheckResource(request.Capacity)), checkLabel(request.Label),
		checkText("rack", request.Rack), checkText("isolation", request.Isolation), checkText("version", request.Version))
}

// clip cuts a text that must not be refused, such as the cause of a failure.
func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + " [cut]"
}
