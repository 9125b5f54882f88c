//go:build unix

package door

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/internal/storage"
)

// folder serves the files below one folder.
type folder struct {
	*os.Root
	renaming func() // called, if set, during a rename
}

func (f folder) Create(path string) (*os.File, error) {
	return f.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
}
func (f folder) Keep(name string) (*os.File, error) { return f.Create("kept-" + name) }
func (f folder) MkdirAll(path string) error         { return f.Root.MkdirAll(path, 0o700) }
func (f folder) Exchange(string, string) error      { return errors.ErrUnsupported }
func (f folder) Restrict(string, string) error      { return errors.ErrUnsupported }
func (f folder) SyncDir(string) error               { return fmt.Errorf("no grant: %w", fs.ErrPermission) }

func (f folder) Versions(dir string, names []string) (all []storage.Version) {
	for _, name := range names {
		all = append(all, storage.VersionOrZero(f.Open(dir+"/"+name)))
	}
	return all
}

func (f folder) Rename(from, to string) error {
	if f.renaming != nil {
		f.renaming()
	}
	return f.Root.Rename(from, to)
}

func (f folder) ReadDir(path string) iter.Seq2[fs.FileInfo, error] {
	return func(yield func(fs.FileInfo, error) bool) {
		entries, err := fs.ReadDir(f.FS(), path)
		if err != nil {
			yield(nil, err)
		}
		for i := range entries {
			if !yield(entries[len(entries)-1-i].Info()) {
				return
			}
		}
	}
}

type fixture struct {
	*Door
	t                *testing.T
	container, agent *os.File
	files            folder
	server           *Server
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func setUp(t *testing.T) *fixture {
	container, agent, err := Pair()
	check(t, err)
	f := &fixture{Door: must(New(container)), t: t, container: container, agent: agent}
	f.files.Root = must(os.OpenRoot(t.TempDir()))
	f.server = must(Serve(agent, f.files))
	t.Cleanup(func() {
		check(t, errors.Join(f.server.Close(), f.Close(), container.Close(), agent.Close(), f.files.Close()))
	})
	return f
}

func (f *fixture) restartAgent() {
	check(f.t, f.server.Close())
	f.server = must(Serve(f.agent, f.files))
}

func connected(t *testing.T, a, b net.Conn) {
	t.Helper()
	must(io.WriteString(a, "hello"))
	a.Close()
	defer b.Close()
	if got := string(must(io.ReadAll(b))); got != "hello" {
		t.Fatalf("read %q", got)
	}
}

func TestEveryKindOutlivesTheAgent(t *testing.T) {
	f, ctx := setUp(t), t.Context()
	listener := must(f.Listen(ctx))
	accepted := make(chan net.Conn)
	go func() {
		defer close(accepted)
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			accepted <- conn
		}
	}()
	for round := range 3 {
		connected(t, must(f.Dial(ctx)), must(f.server.Accept()))
		connected(t, must(f.server.Dial(ctx)), <-accepted)
		must(f.Create(ctx, fmt.Sprint(round))).Close()
		f.restartAgent()
	}
	listener.Close()
	if _, open := <-accepted; open {
		t.Error("a closed listener accepted a connection")
	}
}

func TestKnockIsRepeatedWhenItsAgentDied(t *testing.T) {
	f := setUp(t)
	check(t, f.server.Close())
	dialed := make(chan net.Conn)
	go func() { dialed <- must(f.Dial(t.Context())) }()
	dying := must(unixConn(f.agent))
	must(dying.Read(make([]byte, 1)))
	dying.Close()
	f.restartAgent()
	connected(t, <-dialed, must(f.server.Accept()))
}

// During a long outage knocks pile up, and the next agent answers them all.
func TestSpareAnswersAreNeverUsed(t *testing.T) {
	f, ctx := setUp(t), t.Context()
	for range 3 {
		must(f.conn.Write([]byte{f.serial | kindGateway}))
		must(f.server.Accept()).Close() // as an agent closes an idle connection
	}
	connected(t, must(f.Dial(ctx)), must(f.server.Accept()))

	listener := must(f.Listen(ctx))
	defer listener.Close()
	must(f.conn.Write([]byte{f.serial | kindListen}))
	must(f.conn.Write([]byte{kindGateway}))
	must(f.server.Accept()).Close() // Both knocks have been answered by now.
	connected(t, must(f.server.Dial(ctx)), must(listener.Accept()))
}

func TestFiles(t *testing.T) {
	f, ctx := setUp(t), t.Context()
	check(t, f.MkdirAll(ctx, "a/b"))
	file := must(f.Create(ctx, "a/b/x"))
	must(file.WriteString("text"))
	file.Close()
	check(t, f.Rename(ctx, "a/b/x", "a/é\n"))
	file = must(f.Open(ctx, "a/é\n"))
	defer file.Close()
	if got := string(must(io.ReadAll(file))); got != "text" {
		t.Errorf("read %q", got)
	}
	if info := must(f.Stat(ctx, "a/é\n")); info.Name() != "é\n" || info.Size() != 4 || info.IsDir() {
		t.Errorf("stat gave %v", fs.FormatFileInfo(info))
	}
	must(f.Keep(ctx, "k")).Close()
	if _, err := f.Create(ctx, "kept-k"); !errors.Is(err, fs.ErrExist) {
		t.Errorf("creating a file twice: %v", err)
	}
	if _, err := f.Open(ctx, "a"); err == nil || err.Error() != "open a: not a regular file" {
		t.Errorf("opening a folder: %v", err)
	}
	if err := f.SyncDir(ctx, "a"); !errors.Is(err, fs.ErrPermission) || !strings.Contains(err.Error(), "no grant") {
		t.Errorf("a refusal: %v", err)
	}
	if _, err := f.Open(ctx, strings.Repeat("x", maxRequest)); err == nil || !strings.HasSuffix(err.Error(), "too long") {
		t.Errorf("a long path: %.40v", err)
	}
	check(t, f.RemoveAll(ctx, "a"))
	if _, err := f.ReadDir(ctx, "a"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("listing a removed folder: %v", err)
	}
}

func TestReadDirJoinsPagesInOrder(t *testing.T) {
	f := setUp(t)
	const files = 2*pageSize + 1
	for i := range files {
		check(t, os.WriteFile(filepath.Join(f.files.Name(), fmt.Sprintf("%04d", i)), nil, 0o600))
	}
	infos := must(f.ReadDir(t.Context(), "."))
	if len(infos) != files {
		t.Fatalf("listed %d files", len(infos))
	}
	for i, info := range infos {
		if info.Name() != fmt.Sprintf("%04d", i) {
			t.Fatalf("entry %d is %s", i, info.Name())
		}
	}
}

func TestRenameIsNotRepeated(t *testing.T) {
	f := setUp(t)
	f.files.renaming = func() {
		f.server.mu.Lock()
		defer f.server.mu.Unlock()
		for conn := range f.server.conns {
			conn.UnixConn.Close()
		}
	}
	f.restartAgent()
	if err := f.Rename(t.Context(), "a", "b"); !errors.Is(err, ErrInterrupted) {
		t.Errorf("got %v", err)
	}
}

func TestConnectionsAreBounded(t *testing.T) {
	f := setUp(t)
	for range MaxConnections {
		defer must(f.Dial(t.Context())).Close()
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*fullPause)
	defer cancel()
	if _, err := f.Dial(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("one connection too many: %v", err)
	}
	for range 2 { // The knock that was given up may yet be answered, and take one place.
		must(f.server.Accept()).Close()
	}
	must(f.Dial(t.Context())).Close()
}

func TestBadMessageEndsOnlyItsConnection(t *testing.T) {
	f := setUp(t)
	for message, want := range map[string]string{
		"\x02":                  "version 2",
		"\x01\xff\xff\xff\xff":  "a message of 4294967295 bytes",
		"\x01\x00\x00\x00\x01{": "unexpected end",
	} {
		conn := must(f.knock(t.Context(), kindFiles))
		must(io.WriteString(conn, message))
		if r := must(readResult(conn, "")); r.refusal == nil || !strings.Contains(r.refusal.Text, want) {
			t.Errorf("%q got %v, want %s", message, r.refusal, want)
		}
		conn.Close()
	}
	must(f.Stat(t.Context(), "."))
}

func TestChildrenDoNotInheritTheDoor(t *testing.T) {
	if os.Getenv(Env) != "" { // in the container
		must(must(Inherited()).Create(t.Context(), "proof")).Close()
		check(t, exec.Command("sh", "-c", `test -z "$BOBBIN_DOOR" && ! (: >&3)`).Run())
		return
	}
	f := setUp(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	child := exec.CommandContext(ctx, os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env, child.ExtraFiles = append(os.Environ(), Env+"=3"), []*os.File{f.container}
	if out, err := child.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	must(f.files.Stat("proof"))
}

func TestVersionsCrossTheDoor(t *testing.T) {
	f, ctx := setUp(t), t.Context()
	const name = "é\n"
	check(t, f.files.WriteFile(name, []byte("text"), 0o600))
	want := storage.EntryOf(must(f.files.Stat(name)))
	for _, info := range []fs.FileInfo{must(f.Stat(ctx, name)), must(f.ReadDir(ctx, "."))[0]} {
		if got := storage.EntryOf(info); got != want || got.Version.ID == 0 || got.Version.Changed == 0 {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
	// These are more names than one request holds.
	names := slices.Repeat([]string{name, strings.Repeat("missing", 30)}, 200)
	versions := slices.Repeat([]storage.Version{storage.VersionOrZero(f.files.Open(name)), {}}, 200)
	if got := must(f.Versions(ctx, ".", names)); !slices.Equal(got, versions) {
		t.Errorf("got %d versions, starting with %+v", len(got), got[0])
	}
}
