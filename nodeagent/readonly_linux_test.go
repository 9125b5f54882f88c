package nodeagent

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/bobbin-run/bobbin/internal/door"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/sandbox"
)

func init() { linuxCommands["change"] = tryChanges }

// tryChanges opens a file for reading, and answers with the changes that it could then make, and the content.
func tryChanges(d *door.Door, args []string) (string, error) {
	f, err := d.Open(context.Background(), args[0])
	if err != nil {
		return "", err
	}
	defer f.Close()
	fd := int(f.Fd())
	again := fmt.Sprint("/proc/self/fd/", fd)
	var made []string
	for change, err := range map[string]error{
		"write":    os.WriteFile(again, []byte("changed"), 0),
		"truncate": os.Truncate(again, 1),
		"chmod":    f.Chmod(0o777),
		"chown":    f.Chown(os.Getuid(), os.Getgid()),
		"utimes":   unix.Utimes(again, nil),
		"xattr":    unix.Fsetxattr(fd, "user.mark", []byte("x"), 0),
		"link":     unix.Linkat(unix.AT_FDCWD, again, unix.AT_FDCWD, "link", unix.AT_SYMLINK_FOLLOW),
	} {
		if err == nil {
			made = append(made, change)
		}
	}
	content, err := io.ReadAll(f)
	return fmt.Sprintf("changes %v, content %s", made, content), err
}

func nativePuppet(paths ...*pb.PathGrant) *pb.Launch {
	launch := puppetLaunch(paths...)
	launch.GetBuiltin().Name = "puppet-native"
	return launch
}

func (n *node) hasNamespaces() bool {
	return slices.ContainsFunc(n.runtime.Checks(), func(c sandbox.Check) bool {
		return c.Layer == sandbox.LayerNamespaces && c.Available
	})
}

func TestANativeTaskCannotChangeWhatItReads(t *testing.T) { testReadOnly(t, newCluster(t)) }

func testReadOnly(t *testing.T, c *cluster) {
	n, data := c.node("a"), t.TempDir()
	file := filepath.Join(data, "in")
	check(t, os.WriteFile(file, []byte("text"), 0o666))
	check(t, os.Chmod(file, 0o666))
	check(t, os.Symlink("in", file+".link"))
	var before, after unix.Stat_t
	check(t, unix.Stat(file, &before))
	c.with(func() { c.policy.Data = &pb.DataAccess{Read: []string{data}} })

	p := n.grant(1).puppet(nativePuppet(&pb.PathGrant{Path: data}))
	want := "changes [], content text"
	if !n.hasNamespaces() {
		want = "send the file with --upload"
	}
	p.expect("change "+file, want)
	p.expect("change "+file+".link", want)
	p.expect("change "+data, "is a directory")
	check(t, n.Detach())
	check(t, n.start())
	p.expect("change "+file, want)
	check(t, unix.Stat(file, &after))
	if after.Ctim != before.Ctim {
		t.Errorf("the file was %+v, and is now %+v", before, after)
	}

	// Every kind of node hands over what the user may write anyway.
	c.with(func() { c.policy.Data = &pb.DataAccess{Write: []string{data}} })
	eventually(t, "the file can be read", func() bool { return strings.Contains(p.ask("read "+file), "text") })
}
