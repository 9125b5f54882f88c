//go:build linux

package main

import (
	"bufio"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/bobbin-run/bobbin/tools/release/binary"
)

// firstInit leaves the initial root, from which pivot_root does not work.
const firstInit = `#!/bin/busybox sh
set -e
/bin/busybox mkdir /new
/bin/busybox mount -t tmpfs -o mode=755 tmpfs /new
/bin/busybox cp -a /bin /tests /run-tests /new
exec /bin/busybox switch_root /new /run-tests
`

// setup starts the second init. If it fails, the kernel panics and QEMU exits.
const setup = `#!/bin/busybox sh
set -e
/bin/busybox --install -s /bin
export PATH=/bin HOME=/tmp/home BOBBIN_GUEST=1
mkdir /proc /sys /dev /tmp /etc
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t cgroup2 -o nsdelegate cgroup2 /sys/fs/cgroup
ip link set lo up
echo '127.0.0.1 localhost' > /etc/hosts
echo 'root:x:0:0::/tmp/home:/bin/sh' > /etc/passwd
echo 'root:x:0:' > /etc/group
until [ -b /dev/nvme0n1 ]; do usleep 10000; done
mke2fs -b 4096 -i 32768 /dev/nvme0n1 > /dev/null
mount -t ext4 /dev/nvme0n1 /tmp
chmod 1777 /tmp
mkdir $HOME
dmesg -n 1
set +e
echo # The firmware leaves its last line open.
`

func findBusybox() (string, error) {
	path, err := exec.LookPath("busybox")
	if err != nil {
		return "", fmt.Errorf("%w: install busybox-static", err)
	}
	program, err := elf.Open(path)
	if err != nil {
		return "", err
	}
	defer program.Close()
	if program.Machine != elf.EM_X86_64 || program.Section(".interp") != nil {
		return "", fmt.Errorf("%s is not a static x86-64 program: install busybox-static", path)
	}
	return path, nil
}

// buildImage writes the guest's initramfs, by way of a folder beside it.
func buildImage(ctx context.Context, image, module, busybox string, suites []suite) error {
	root := image + ".d"
	if err := os.MkdirAll(filepath.Join(root, "bin"), 0o755); err != nil {
		return err
	}
	bobbin := binary.Build{Source: module, Out: filepath.Join(root, "bin", "bobbin"), Env: []string{"GOOS=linux", "GOARCH=amd64"}}
	if err := bobbin.Run(ctx); err != nil {
		return err
	}
	runner := binary.Runner{Source: module, Platform: "linux/amd64"}
	if err := runner.Install(ctx, filepath.Join(root, "bin", "runner")); err != nil { // under a name that nothing finds unasked
		return err
	}
	steps := [][]string{{"cp", busybox, filepath.Join(root, "bin", "busybox")}}
	script := setup
	for i, s := range suites {
		inGuest := fmt.Sprint("/tests/", i)
		out := filepath.Join(root, inGuest)
		steps = append(steps, guestGo("test", "-c", "-tags=guest", "-ldflags=-s -w", "-o", filepath.Join(out, "test"), s.importPath))
		if _, err := os.Stat(filepath.Join(s.dir, "testdata")); err == nil {
			steps = append(steps, []string{"cp", "-RL", filepath.Join(s.dir, "testdata"), out})
		}
		for _, argv := range s.prepare {
			step := make([]string, len(argv))
			for i, arg := range argv {
				step[i] = strings.ReplaceAll(arg, "$OUT", out)
			}
			steps = append(steps, step)
		}
		script += fmt.Sprintf("echo '%s%s'\ncd %s && %[3]s/test -test.v -test.run '^(%s)$'\necho \"%s$?\"\n",
			suiteMark, s.importPath, inGuest, strings.Join(s.tests, "|"), statusMark)
	}
	for _, argv := range steps {
		if _, err := command(ctx, module, argv...); err != nil {
			return err
		}
	}
	if err := errors.Join(
		os.WriteFile(filepath.Join(root, "init"), []byte(firstInit), 0o755),
		os.WriteFile(filepath.Join(root, "run-tests"), []byte(script+"poweroff -n -f\n"), 0o755),
	); err != nil {
		return err
	}
	return archive(image, root)
}

// padding returns the zeros that bring a size to a multiple of four.
func padding(size int) []byte { return make([]byte, (4-size%4)%4) }

// archive packs a folder in cpio's "newc" format, with every file root's and
// readable by all, whoever runs this and under whatever umask.
func archive(path, root string) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	w := bufio.NewWriter(f)
	inode := 0
	add := func(name string, mode int, content []byte) {
		const headerSize = 110
		inode++
		fmt.Fprint(w, "070701")
		for _, field := range []int{inode, mode, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0} {
			fmt.Fprintf(w, "%08x", field)
		}
		fmt.Fprintf(w, "%s\x00%s%s%s", name, padding(headerSize+len(name)+1), content, padding(len(content)))
	}
	err = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			add(name, syscall.S_IFDIR|0o755, nil)
			return nil
		}
		content, err := os.ReadFile(filepath.Join(root, name))
		add(name, syscall.S_IFREG|0o755, content)
		return err
	})
	add("TRAILER!!!", 0, nil)
	return errors.Join(err, w.Flush(), f.Close())
}
