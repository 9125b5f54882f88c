package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/internal/gobuild"
	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/upload"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// A Framework is a custom master, with what its tasks need.
type Framework struct {
	// Master is the folder of a Go main package, or a program that is built
	// already: wasm if its name ends in ".wasm", and else native.
	Master string
	// Programs are further ones, given like Master, that the master finds by name.
	// Its own is called "self".
	Programs map[string]string
	// Wasm builds the folders to wasm. Otherwise they are built for GOOS and GOARCH.
	Wasm bool

	// Args and Env are the master's alone.
	Args []string
	Env  map[string]string
	// Files are put in the working directory of the master and of each program.
	Files []File
	// Read and Write are paths on the nodes that the master and each program have mounted. They must be native.
	Read, Write []string
	// Output gives the master a folder, named in BOBBIN_OUTPUT, that [Client.FetchResult] then has.
	Output bool
	// Size is the master's, an amsdk.Resource. It defaults to half a core, and to 256 MiB, or 512 MiB as wasm.
	Size resource.Resource
	// Unmanaged leaves it to the caller to run the master, with [Client.Attach].
	Unmanaged bool
}

// A File is a file or folder of the caller's. Dest defaults to its name.
type File struct{ Source, Dest string }

const selfProgram = "self"

// Prepare builds and uploads a framework. It returns the submission that runs it,
// which the caller may add to. Building takes the go command on PATH.
func (c *Client) Prepare(ctx context.Context, f Framework) (*pb.Submission, error) {
	paths := map[string]string{selfProgram: f.Master}
	for name, path := range f.Programs {
		if err := ids.CheckName("program", name); err != nil {
			return nil, err
		}
		if name == selfProgram {
			return nil, fmt.Errorf("the program name %q is the master's own: choose another", name)
		}
		paths[name] = path
	}
	var files []*pb.File
	for _, given := range f.Files {
		if err := upload.File(given).Validate(); err != nil {
			return nil, err
		}
		file, err := upload.File(given).Upload(ctx, c)
		if err != nil {
			return nil, upload.Error("cannot bring", given.Source, err)
		}
		files = append(files, file)
	}
	absolute, err := filepath.Abs(f.Master)
	if err != nil {
		return nil, err
	}
	s := &pb.Submission{
		Name: filepath.Base(absolute), Type: "custom", KeepContainers: true,
		Unmanaged: f.Unmanaged, Programs: map[string]*pb.Launch{},
	}
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		launch, err := c.program(ctx, name, paths[name], f.Wasm)
		if err != nil {
			return nil, upload.Error("cannot run", paths[name], err)
		}
		launch.Files = append(launch.Files, files...)
		launch.Paths = protocol.Mounts(f.Read, f.Write)
		if err := protocol.CheckLaunch(launch); err != nil {
			return nil, err
		}
		protocol.AddNeeds(s, launch)
		s.Programs[name] = launch
	}
	if f.Unmanaged {
		return s, nil
	}
	s.Master = proto.CloneOf(s.Programs[selfProgram])
	s.Master.Env = f.Env
	if f.Output {
		s.Master.Outputs = []string{protocol.OutputFolder}
		protocol.AddNeeds(s, s.Master)
	}
	memory := 256 * resource.MiB
	if guest := s.Master.GetWasm(); guest != nil {
		guest.Argv, memory = append(guest.Argv, f.Args...), 2*memory
	} else {
		s.Master.GetNative().Argv = append(s.Master.GetNative().Argv, f.Args...)
	}
	f.Size.Memory, f.Size.CPU = cmp.Or(f.Size.Memory, memory), cmp.Or(f.Size.CPU, resource.Core/2)
	s.MasterResource = protocol.ToProto(f.Size)
	return s, protocol.CheckLaunch(s.Master)
}

func (c *Client) program(ctx context.Context, name, path string, wasm bool) (*pb.Launch, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	var digest string
	if info.IsDir() {
		digest, err = c.build(ctx, path, wasm)
	} else {
		wasm = strings.HasSuffix(path, ".wasm")
		digest, err = upload.Regular(ctx, c, path)
	}
	if wasm {
		const module = "MAIN"
		return &pb.Launch{
			Payload: &pb.Launch_Wasm{Wasm: &pb.WasmPayload{Module: module, Argv: []string{name}, Door: true}},
			Modules: []*pb.Module{{Name: module, Digest: digest}},
		}, err
	}
	file := ".bobbin/" + name // out of the way of the user's files
	return &pb.Launch{
		Payload: &pb.Launch_Native{Native: &pb.NativePayload{Argv: []string{"./" + file}}},
		Files:   []*pb.File{{Digest: digest, Path: file, Executable: true}},
	}, err
}

func (c *Client) build(ctx context.Context, dir string, wasm bool) (string, error) {
	program, err := gobuild.Build(ctx, dir, wasm)
	if refusal, ok := errors.AsType[gobuild.Refusal](err); ok {
		return "", fmt.Errorf("it does not compile (`bobbin new --master DIR` starts a module that does):\n%w", refusal)
	} else if err != nil {
		return "", err
	}
	if bytes.HasPrefix(program, []byte("!<arch>")) {
		return "", errors.New("it is a library, and not a `package main`")
	}
	return c.Upload(ctx, bytes.NewReader(program), int64(len(program)))
}
