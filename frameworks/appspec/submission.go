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
		launch, err := g.launch(ctx, to)
		if err != nil {
			return nil, err
		}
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

func (g Group) launch(ctx context.Context, to upload.Uploader) (*pb.Launch, error) {
	program, args := g.Command[0], g.Command[1:]
	launch := amsdk.Command(program, args...)
	if g.isWasm() {
		digest, err := upload.Regular(ctx, to, upload.FindModule(program, g.Files))
		if err != nil {
			return nil, upload.Error("cannot run", program, err)
		}
		launch = amsdk.Wasm(digest, append([]string{filepath.Base(program)}, args...)...)
	}
	for _, f := range g.Files {
		file, err := f.Upload(ctx, to)
		if err != nil {
			return nil, upload.Error("cannot bring", f.Source, err)
		}
		launch.Files = append(launch.Files, file)
	}
	launch.Env = map[string]string{"BOBBIN_COUNT": strconv.Itoa(g.Instances)}
	maps.Copy(launch.Env, g.Env)
	launch.Input, launch.Pids, launch.HostNetwork = g.Stdin, g.Pids, g.HostNetwork
	launch.Outputs, launch.Ports = g.Outputs, g.Ports
	launch.WholeOutput = !g.Service
	return launch, protocol.CheckLaunch(launch)
}
