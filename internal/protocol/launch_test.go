package protocol

import (
	"path"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func TestLaunchChecks(t *testing.T) {
	digest := strings.Repeat("a", 64)
	policy := &pb.Policy{Blobs: []string{digest}, Data: &pb.DataAccess{Read: []string{"/data"}, Write: []string{"/out"}}}
	for want, change := range map[string]func(*pb.Launch){
		"": func(l *pb.Launch) {
			l.Paths = []*pb.PathGrant{{Path: "/data/a"}, {Path: "/out"}, {Path: "/out/.x", Temporary: true}}
		},
		"no payload":         func(l *pb.Launch) { l.Payload = nil },
		"NUL byte":           func(l *pb.Launch) { l.Env = map[string]string{"A": "\x00"} },
		"name of a variable": func(l *pb.Launch) { l.Env = map[string]string{"A=B": ""} },
		"limited to 128KiB":  func(l *pb.Launch) { l.Env = map[string]string{"A": strings.Repeat("x", 1<<17)} },
		"limit of 4MiB":      func(l *pb.Launch) { l.Input = make([]byte, MaxLaunch) },
		"inside the working": func(l *pb.Launch) { l.Files = []*pb.File{{Digest: digest, Path: "a/../../b"}} },
		"must be unique": func(l *pb.Launch) {
			l.Modules = []*pb.Module{{Name: "a", Digest: digest}, {Name: "A", Digest: digest}}
		},
		"must be absolute":    func(l *pb.Launch) { l.Paths = []*pb.PathGrant{{Path: "/data/../etc"}} },
		`may read "/data2"`:   func(l *pb.Launch) { l.Paths = []*pb.PathGrant{{Path: "/data2"}} },
		`may write "/data/a"`: func(l *pb.Launch) { l.Paths = []*pb.PathGrant{{Path: "/data/a", Temporary: true}} },
		"host's network":      func(l *pb.Launch) { l.HostNetwork = true },
		"is not among":        func(l *pb.Launch) { l.Files = []*pb.File{{Digest: strings.Repeat("b", 64), Path: "a"}} },
	} {
		l := &pb.Launch{Payload: &pb.Launch_Native{Native: &pb.NativePayload{Argv: []string{"true"}}}}
		change(l)
		err := CheckLaunch(l)
		if err == nil {
			err = Permit(policy, l)
		}
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// A launch that passes both checks stays inside its working directory and its grants.
func FuzzLaunch(f *testing.F) {
	digest := strings.Repeat("a", 64)
	policy := &pb.Policy{Blobs: []string{digest}, Data: &pb.DataAccess{Read: []string{"/data"}, Write: []string{"/out"}}}
	seed, err := proto.Marshal(&pb.Launch{
		Payload: &pb.Launch_Builtin{Builtin: &pb.BuiltinPayload{Name: "master", Args: []string{"a"}}},
		Files:   []*pb.File{{Digest: digest, Path: "a/../b"}}, Outputs: []string{"c/d"}, Env: map[string]string{"A": "b"},
		Paths:   []*pb.PathGrant{{Path: "/data/a"}, {Path: "/out/b", Write: true}},
		Modules: []*pb.Module{{Name: "job", Digest: digest}}, Storage: []*pb.StorageGrant{{Url: "s3://bucket/key"}},
	})
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		var l pb.Launch
		if proto.Unmarshal(data, &l) != nil || CheckLaunch(&l) != nil || Permit(policy, &l) != nil {
			return
		}
		below := func(root, name string) bool { return strings.HasPrefix(path.Clean(name)+"/", root+"/") }
		names := l.Outputs
		for _, file := range l.Files {
			names = append(names, file.Path)
		}
		for _, name := range names {
			if path.IsAbs(name) || !below("/work", "/work/"+name) {
				t.Errorf("%q is taken for a place in the working directory", name)
			}
		}
		for _, grant := range l.Paths {
			readOnly := !grant.Write && !grant.Temporary
			allowed := below("/out", grant.Path) || readOnly && below("/data", grant.Path)
			if !allowed {
				t.Errorf("%v is permitted", grant)
			}
		}
	})
}
