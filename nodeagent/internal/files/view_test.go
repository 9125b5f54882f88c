package files

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/bobbin-run/bobbin/internal/ids"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// A fixture's policy lets it write data/, beside which lies outside/secret. The
// agent's folder is inside data/.
type fixture struct {
	*View
	top, data string
	policy    *pb.Policy
}

func setUp(t *testing.T, grants ...string) *fixture {
	top := t.TempDir()
	f := &fixture{top: top, data: top + "/data", policy: &pb.Policy{Data: &pb.DataAccess{Write: []string{top + "/data"}}}}
	for _, file := range []string{"outside/secret", "data/in/text", "data/var/agent/key"} {
		check(t, os.MkdirAll(filepath.Dir(top+"/"+file), 0o755), os.WriteFile(top+"/"+file, []byte(file), 0o644))
	}
	private, err := NewPrivate(f.data + "/var/agent")
	check(t, err)
	var paths []*pb.PathGrant
	for _, grant := range grants {
		name, writable := strings.CutSuffix(grant, ":w")
		paths = append(paths, &pb.PathGrant{Path: filepath.Join(top, name), Write: writable})
	}
	f.View = NewView(paths, func() *pb.Policy { return f.policy }, private, t.TempDir())
	return f
}

func closing(f *os.File, err error) error {
	if err == nil {
		f.Close()
	}
	return err
}

func (f *fixture) list(path string) (map[string]fs.FileMode, error) {
	types := map[string]fs.FileMode{}
	for info, err := range f.ReadDir(path) {
		if err != nil {
			return nil, err
		}
		types[info.Name()] = info.Mode().Type()
	}
	return types, nil
}

// wantSealed tries every operation on a folder and the file in it.
func (f *fixture) wantSealed(t *testing.T, dir, file, want string) {
	t.Helper()
	_, statErr := f.Stat(dir + "/" + file)
	_, listErr := f.list(dir)
	for operation, err := range map[string]error{
		"open": closing(f.Open(dir + "/" + file)), "create": closing(f.Create(dir + "/new")), "stat": statErr, "list": listErr,
		"mkdir": f.MkdirAll(dir + "/a/b"), "remove": f.RemoveAll(dir + "/" + file), "sync": f.SyncDir(dir),
		"rename from": f.Rename(dir+"/"+file, f.data+"/taken"), "rename to": f.Rename(f.data+"/in/text", dir+"/planted"),
	} {
		if !errors.Is(err, fs.ErrPermission) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s in %s: got %v, want %q", operation, dir, err, want)
		}
	}
	if listing, _ := os.ReadDir(dir); len(listing) != 1 {
		t.Errorf("%s now holds %v", dir, listing)
	}
}

func TestCommitByRename(t *testing.T) {
	f := setUp(t, "data/in", "data/.staging:w", "data/out:w")
	staging, out := f.data+"/.staging", f.data+"/out"
	check(t, f.MkdirAll(staging+"/a/b"), f.MkdirAll(staging+"/a"), closing(f.Create(staging+"/a/part")))
	if err := closing(f.Create(staging + "/a/part")); !errors.Is(err, fs.ErrExist) {
		t.Errorf("creating a file twice: %v", err)
	}
	if err := f.MkdirAll(staging + "/a/part"); !errors.Is(err, fs.ErrExist) {
		t.Errorf("making a folder where a file is: %v", err)
	}
	check(t, os.Mkdir(out, 0o755))
	if err := f.Rename(staging+"/a", out); !errors.Is(err, fs.ErrExist) {
		t.Errorf("renaming over an empty folder: %v", err)
	}
	check(t, f.RemoveAll(out), f.Rename(staging+"/a", out), f.SyncDir(f.data), f.RemoveAll(staging), f.RemoveAll(staging+"/gone/too"))
	if got, err := f.list(out); !maps.Equal(got, map[string]fs.FileMode{"b": fs.ModeDir, "part": 0}) {
		t.Errorf("the output holds %v: %v", got, err)
	}
}

func TestExchangeNeedsBothPathsWritable(t *testing.T) {
	f := setUp(t, "data/in", "data/.staging:w", "data/out:w")
	staging, out := f.data+"/.staging", f.data+"/out"
	check(t, f.MkdirAll(staging+"/new"), f.MkdirAll(out+"/old"))
	for _, err := range []error{f.Exchange(staging, f.data+"/in"), f.Exchange(f.data+"/in", staging)} {
		if !errors.Is(err, fs.ErrPermission) {
			t.Errorf("exchanging the input: %v", err)
		}
	}
	err := f.Exchange(staging, out)
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip("the temporary folder's file system cannot exchange")
	}
	check(t, err)
	if got, err := f.list(out); !maps.Equal(got, map[string]fs.FileMode{"new": fs.ModeDir}) {
		t.Errorf("the output holds %v: %v", got, err)
	}
}

func TestRestrictChangesOnlyAWritableFolder(t *testing.T) {
	f := setUp(t, "data/in", "data/.staging:w", "data/out:w", "data/near:w")
	in, staging, out := f.data+"/in", f.data+"/.staging", f.data+"/out"
	check(t, os.Mkdir(out, 0o700), os.Mkdir(staging, 0o755), os.Chmod(staging, 0o755), os.Chmod(in, 0o755))
	check(t, os.Symlink("in", f.data+"/near"))
	for _, dir := range []string{in, f.data + "/near"} {
		if f.Restrict(dir, out) == nil {
			t.Errorf("%s was restricted", dir)
		}
	}
	check(t, f.Restrict(staging, out))
	for dir, want := range map[string]fs.FileMode{in: 0o755, staging: 0o700} {
		info, err := os.Stat(dir)
		check(t, err)
		if info.Mode().Perm() != want {
			t.Errorf("%s has the mode %v, want %v", dir, info.Mode(), want)
		}
	}
}

func TestGrantsBoundPaths(t *testing.T) {
	f := setUp(t, "data/in", "data/out:w", "outside:w")
	check(t, closing(f.Open(f.data+"/in/text")))
	for want, err := range map[string]error{
		"no grant to write":    f.RemoveAll(f.data + "/in/text"),
		"no grant to read":     closing(f.Open(f.data + "/input")),
		"with no grant to":     f.MkdirAll(f.data + "/outer"),
		"without . or ..":      closing(f.Open(f.data + "/in/../../outside/secret")),
		"must be absolute":     closing(f.Open("in/text")),
		"neither the user nor": closing(f.Open(f.top + "/outside/secret")),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestLinksLeadNowhereOutside(t *testing.T) {
	f := setUp(t, "data:w")
	check(t, os.Symlink("../outside", f.data+"/relative"), os.Symlink(f.top+"/outside", f.data+"/absolute"),
		os.Symlink("in/../relative", f.data+"/chain"), os.Symlink("../outside/secret", f.data+"/file"),
		os.Symlink("../outside/new", f.data+"/dangling"), os.Symlink("in", f.data+"/inner"))
	f.policy.Data.Write = append(f.policy.Data.Write, f.data+"/relative") // An inner entry gains nothing.
	for _, link := range []string{"relative", "absolute", "chain"} {
		f.wantSealed(t, f.data+"/"+link, "secret", "leads out of")
	}
	if closing(f.Open(f.data+"/file")) == nil || closing(f.Create(f.data+"/dangling")) == nil || f.MkdirAll(f.data+"/dangling") == nil {
		t.Error("a final link was followed out")
	}
	check(t, closing(f.Open(f.data+"/inner/text")))
	if got, err := f.list(f.data); got["inner"] != fs.ModeDir || got["file"] != fs.ModeSymlink {
		t.Errorf("the listing is %v: %v", got, err)
	}
	check(t, f.RemoveAll(f.data+"/relative"))
	if listing, _ := os.ReadDir(f.top + "/outside"); len(listing) != 1 {
		t.Errorf("outside now holds %v", listing)
	}
}

func TestAbsoluteLinksWorkWithinThePolicy(t *testing.T) {
	f := setUp(t, "data:w")
	f.policy.Data.Read = []string{f.top + "/outside"}
	for link, target := range map[string]string{
		"own": f.data + "/in/", "shared": f.top + "/outside", "chain": "own/text", "loop": f.data + "/loop",
		"above": f.top, "agent": f.data + "/var/agent", "up": f.data + "/in/../../outside",
	} {
		check(t, os.Symlink(target, f.data+"/"+link))
	}
	check(t, closing(f.Open(f.data+"/chain")), closing(f.Open(f.data+"/shared/secret")), f.MkdirAll(f.data+"/own/a/b"),
		closing(f.Create(f.data+"/own/a/new")), f.Rename(f.data+"/own/a", f.data+"/own/c"), closing(os.Open(f.data+"/in/c/new")))
	if got, err := f.list(f.data); got["shared"] != fs.ModeDir || got["chain"] != 0 || got["above"] != fs.ModeSymlink {
		t.Errorf("the listing is %v: %v", got, err)
	}
	f.wantSealed(t, f.data+"/agent", "key", "node's agent")
	for i, err := range []error{
		closing(f.Create(f.data + "/shared/new")), f.RemoveAll(f.data + "/shared/secret"), // only granted for reading
		f.RemoveAll(f.data + "/above/data"), closing(f.Open(f.data + "/above/absent")), closing(f.Open(f.data + "/up/secret")),
	} {
		if !errors.Is(err, fs.ErrPermission) {
			t.Errorf("operation %d: %v", i, err)
		}
	}
	if err := closing(f.Open(f.data + "/loop")); !errors.Is(err, syscall.ELOOP) {
		t.Errorf("a loop: %v", err)
	}
	check(t, f.RemoveAll(f.data+"/own"), closing(f.Open(f.data+"/in/text")))
}

func TestEntryCannotBecomeALink(t *testing.T) {
	f := setUp(t, ".:w")
	f.policy.Data.Write = append(f.policy.Data.Write, f.top+"/future")
	check(t, os.Symlink(f.top+"/outside", f.data+"/link"))
	for _, err := range []error{f.Rename(f.data+"/link", f.top+"/future"), f.RemoveAll(f.data)} {
		if !errors.Is(err, fs.ErrPermission) {
			t.Errorf("got %v", err)
		}
	}
	check(t, f.MkdirAll(f.top+"/future/a"))
}

func TestAgentsFilesAreNeverGranted(t *testing.T) {
	for _, entry := range []string{"", "/"} {
		f := setUp(t, "data:w")
		if entry != "" {
			f.policy.Data.Write = []string{entry}
		}
		check(t, os.Symlink("var/agent", f.data+"/link"))
		f.wantSealed(t, f.data+"/var/agent", "key", "node's agent")
		f.wantSealed(t, f.data+"/link", "key", "node's agent")
		if f.RemoveAll(f.data+"/var") == nil || f.Rename(f.data+"/var", f.data+"/moved") == nil {
			t.Error("a folder above the agent's was taken away")
		}
	}
}

func TestWholeHostFollowsAbsoluteLinks(t *testing.T) {
	f := setUp(t, "data")
	f.policy.Data.Read = []string{"/"}
	check(t, os.Symlink(f.top+"/outside/secret", f.data+"/link"))
	file, err := f.Open(f.data + "/link")
	check(t, err)
	defer file.Close()
	if got, err := io.ReadAll(file); string(got) != "outside/secret" {
		t.Errorf("read %q: %v", got, err)
	}
}

func TestNothingBlocksOnAFIFO(t *testing.T) {
	f := setUp(t, "data:w")
	pipe := f.data + "/pipe"
	check(t, syscall.Mkfifo(pipe, 0o666))
	for _, entry := range []string{f.data, pipe, "/"} {
		f.policy.Data.Write = []string{entry}
		_, listErr := f.list(pipe)
		for i, err := range []error{
			closing(f.Open(pipe)), closing(f.Open(pipe + "/x")), closing(f.Create(pipe)), closing(f.Create(pipe + "/x")),
			listErr, f.SyncDir(pipe), f.MkdirAll(pipe + "/x"), closing(f.Open(f.data)),
		} {
			if err == nil {
				t.Errorf("under %s, operation %d succeeded", entry, i)
			}
		}
	}
}

func TestActsAsTheAccountOrNotAtAll(t *testing.T) {
	f := setUp(t, "data:w")
	nobody, err := user.Lookup("nobody")
	if err != nil || nobody.Uid == strconv.Itoa(os.Geteuid()) {
		nobody = &user.User{Username: "root"}
	}
	f.policy.Account = nobody.Username
	if os.Geteuid() != 0 || runtime.GOOS != "linux" {
		err := closing(f.Open(f.data + "/in/text"))
		if !errors.Is(err, fs.ErrPermission) || !strings.Contains(err.Error(), "must run as root") {
			t.Errorf("got %v", err)
		}
		return
	}
	check(t, os.Chmod(filepath.Dir(f.top), 0o755), os.Chmod(f.top, 0o755), os.Chmod(f.data, 0o777), os.Chmod(f.data+"/in/text", 0o640))
	if err := closing(f.Open(f.data + "/in/text")); !errors.Is(err, syscall.EACCES) {
		t.Errorf("opening a file of root's and its group's: %v", err)
	}
	check(t, f.MkdirAll(f.data+"/out"), closing(f.Create(f.data+"/out/part")))
	info, err := os.Stat(f.data + "/out/part")
	check(t, err)
	if owner := info.Sys().(*syscall.Stat_t); strconv.Itoa(int(owner.Uid)) != nobody.Uid || strconv.Itoa(int(owner.Gid)) != nobody.Gid {
		t.Errorf("the file belongs to %d:%d", owner.Uid, owner.Gid)
	}
	for account, want := range map[string][2]uint32{"1501:1502": {1501, 1502}, "1503": {1503, 65534}} {
		f.policy.Account = account
		var st syscall.Stat_t
		check(t, closing(f.Create(f.data+"/"+account)), syscall.Stat(f.data+"/"+account, &st))
		if got := [2]uint32{st.Uid, st.Gid}; got != want {
			t.Errorf("the file of %s belongs to %v", account, got)
		}
	}
	f.policy.Account = ""
	check(t, closing(f.Open(f.data+"/in/text"))) // The agent's own threads are unchanged.
}

func TestAUserWithoutAnAccountNeverHasTheAgentsRights(t *testing.T) {
	f := setUp(t, "data:w")
	check(t, os.Chmod(filepath.Dir(f.top), 0o755), os.Chmod(f.top, 0o755), os.Chmod(f.data+"/in", 0o700))
	f.policy.Account = ids.DerivedAccount("ana")
	f.wantSealed(t, f.data+"/in", "text", "bobbin admin user update USER --account")
}
