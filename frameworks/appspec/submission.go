package appspec

import (
	"context"
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/amsdk/environment"
	"github.com/bobbin-run/bobbin/amsdk/image"
	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/upload"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// MasterBuiltin is the name under which a node runs [RunMaster].
const MasterBuiltin = "appspec-master"

var masterSize = amsdk.Resource{Memory: 128 * amsdk.MiB, CPU: amsdk.Core / 10}

// Submission uploads the files that s names, and returns the application that
// runs it, without a queue.
func (s Spec) Submission(ctx context.Context, to upload.Uploader) (*pb.Submission, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	submission := &pb.Submission{
		Name: s.Name, Type: "appspec", MasterResource: protocol.ToProto(masterSize),
		KeepContainers: true, Secrets: s.Secrets,
	}
	p := plan{Version: planVersion}
	groups, _ := s.inOrder()
	for _, g := range groups {
		if s.Output && !g.Service && !slices.ContainsFunc(groups, func(later Group) bool { return slices.Contains(later.After, g.Name) }) {
			g.Outputs = append(slices.Clip(g.Outputs), protocol.OutputFolder)
		}
		launch, err := g.launch(ctx, to, s.Notes, submission)
		if err == nil && g.Environment != "" {
			err = addEnvironment(ctx, to, g.Environment, s.Notes, launch, submission)
		}
		if err != nil {
			return nil, err
		}
		protocol.AddNeeds(submission, launch)
		encoded, err := proto.Marshal(launch)
		if err != nil {
			return nil, err
		}
		p.Groups = append(p.Groups, step{
			Name: g.Name, Launch: encoded, Instances: g.Instances, Resource: protocol.ToProto(g.size()), Timeout: g.Timeout,
			Retries: g.Retries, Gang: g.Gang, Label: g.Label, After: g.After, Service: g.Service,
		})
		submission.Blobs = append(submission.Blobs, protocol.Blobs(launch)...)
		submission.NativeTasks = submission.GetNativeTasks() || !g.isWasm()
		submission.HostNetwork = submission.GetHostNetwork() || g.HostNetwork
		if g.Label == "" && int64(g.size().Memory) > submission.GetTaskResource().GetMemoryBytes() {
			submission.TaskResource = protocol.ToProto(g.size())
		}
	}
	slices.Sort(submission.GetBlobs())
	submission.Blobs = slices.Compact(submission.GetBlobs())
	input, err := json.Marshal(p)
	if err != nil {
		return nil, err
	}
	submission.Master = &pb.Launch{Payload: &pb.Launch_Builtin{Builtin: &pb.BuiltinPayload{Name: MasterBuiltin}}, Input: input}
	return submission, protocol.CheckLaunch(submission.GetMaster())
}

func addEnvironment(
	ctx context.Context,
	to upload.Uploader,
	dir string,
	notes environment.Notes,
	launch *pb.Launch,
	s *pb.Submission,
) error {
	packed, err := environment.Pack(ctx, dir, notes)
	if err != nil {
		return err
	}
	archive, err := packed.Upload(ctx, to)
	launch.Archives = append(launch.Archives, archive)
	protocol.Need(s, packed.Platform)
	return err
}

// program returns a launch of the group's program alone.
func (g Group) program(ctx context.Context, to upload.Uploader, notes environment.Notes, s *pb.Submission) (*pb.Launch, error) {
	if g.Image != "" {
		found, err := image.Upload(ctx, g.Image, to, notes.Printf)
		if err != nil {
			return nil, err
		}
		protocol.Need(s, found.Platform)
		if g.Entrypoint != nil {
			found.Entrypoint, found.Cmd = g.Entrypoint, nil
		}
		return found.Launch(g.Command...)
	}
	program, args := g.Command[0], g.Command[1:]
	launch := amsdk.Command(program, args...)
	if g.isWasm() {
		path := upload.FindModule(program, g.Files)
		digest, err := upload.Regular(ctx, to, path)
		if err != nil {
			return nil, upload.Error("cannot run", program, err)
		}
		launch = amsdk.Wasm(digest, append([]string{filepath.Base(program)}, args...)...)
		if launch.Modules[0].Engine, err = upload.EngineFor(path, g.Engine); err != nil {
			return nil, upload.Error("cannot run", program, err)
		}
	}
	return launch, nil
}

func (g Group) launch(ctx context.Context, to upload.Uploader, notes environment.Notes, s *pb.Submission) (*pb.Launch, error) {
	launch, err := g.program(ctx, to, notes, s)
	if err != nil {
		return nil, err
	}
	for _, f := range g.Files {
		file, err := f.Upload(ctx, to)
		if err != nil {
			return nil, upload.Error("cannot bring", f.Source, err)
		}
		launch.Files = append(launch.Files, file)
	}
	env := map[string]string{"BOBBIN_COUNT": strconv.Itoa(g.Instances)}
	maps.Copy(env, launch.Env)
	maps.Copy(env, g.Env)
	launch.Env, launch.Paths = env, protocol.Mounts(g.Read, g.Write)
	launch.Input, launch.Pids, launch.HostNetwork = g.Stdin, g.Pids, g.HostNetwork
	launch.Outputs, launch.Ports = g.Outputs, g.Ports
	launch.WholeOutput = !g.Service
	return launch, protocol.CheckLaunch(launch)
}
