// Command files prints what comes of a series of file operations in its working
// directory. The test compares a WASI build's account with a native one's.
package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"
)

var errnos = map[syscall.Errno]string{
	syscall.EBADF: "EBADF", syscall.EEXIST: "EEXIST", syscall.EINVAL: "EINVAL", syscall.EISDIR: "EISDIR",
	syscall.ELOOP: "ELOOP", syscall.ENOENT: "ENOENT", syscall.ENOTDIR: "ENOTDIR", syscall.ENOTEMPTY: "ENOTEMPTY",
	syscall.EPERM: "EPERM", syscall.ENAMETOOLONG: "ENAMETOOLONG",
}

func show(what string, results ...any) {
	for i, result := range results {
		if err, ok := result.(error); ok {
			if errno, ok := errors.AsType[syscall.Errno](err); ok && errnos[errno] != "" {
				results[i] = errnos[errno]
			}
		}
	}
	fmt.Println(what+":", results)
}

func both[T any](value T, err error) []any { return []any{value, err} }

func read(name string) []any {
	data, err := os.ReadFile(name)
	return []any{fmt.Sprintf("%q", data), err}
}

func open(name string, flags int) error {
	fd, err := syscall.Open(name, flags, 0o600)
	if err == nil {
		err = syscall.Close(fd)
	}
	return err
}

func main() {
	switch os.Args[1] {
	case "files":
		contents()
		names()
		links()
	case "escape":
		escape()
	case "cat":
		input, _ := io.ReadAll(os.Stdin)
		if _, err := os.Stdout.Write(input); err != nil {
			panic(err)
		}
	case "process":
		began := time.Now()
		time.Sleep(20 * time.Millisecond)
		input, _ := io.ReadAll(os.Stdin)
		fmt.Printf("%q %q %q %v\n", os.Args, os.Environ(), input, time.Since(began) >= 20*time.Millisecond)
		fmt.Fprintln(os.Stderr, began.Unix(), rand.Text())
		os.Exit(42)
	}
}

func contents() {
	f, err := os.Create("a")
	show("create", err)
	show("write", both(f.WriteString("hello world"))...)
	show("pwrite", both(f.WriteAt([]byte("J"), 0))...)
	show("tell", both(f.Seek(0, io.SeekCurrent))...)
	show("seek from the end", both(f.Seek(-5, io.SeekEnd))...)
	show("read the rest", both(io.ReadAll(f))...)
	show("seek before the start", both(f.Seek(-1, io.SeekStart))...)
	show("seek past the end", both(f.Seek(13, io.SeekStart))...)
	show("write there", both(f.WriteString("!"))...)
	show("pread over the end", both(f.ReadAt(make([]byte, 8), 10))...)
	show("hole", read("a")...)
	show("shrink, grow, sync, close", f.Truncate(2), f.Truncate(4), f.Sync(), f.Close())
	f, _ = os.OpenFile("a", os.O_WRONLY|os.O_APPEND, 0)
	show("seek while appending", both(f.Seek(0, io.SeekStart))...)
	show("append", both(f.WriteString("end"))...)
	show("read a write-only file", both(f.Read(make([]byte, 1)))...)
	show("appended", read("a")...)
	f, _ = os.Open("a")
	show("write a read-only file", both(f.WriteString("x"))...)
	show("exclusive", open("a", os.O_CREATE|os.O_EXCL|os.O_WRONLY))
	show("missing", open("none", os.O_RDONLY), open("none/a", os.O_CREATE|os.O_WRONLY), open("a/b", os.O_RDONLY))
	show("set times", os.Chtimes("a", time.Unix(1e9, 0), time.Unix(15e8, 5000)))
	info, _ := os.Stat("a")
	show("stat", info.Size(), info.ModTime().UnixNano())
	show("unlink while open", os.Remove("a"))
	show("read on", both(io.ReadAll(f))...)
	show("long name", open(fmt.Sprintf("%0300d", 0), os.O_CREATE|os.O_WRONLY))
}

func names() {
	show("mkdir", os.Mkdir("d", 0o700), os.Mkdir("d", 0o700), os.Mkdir("x/y", 0o700), os.MkdirAll("e/f", 0o700), os.Mkdir("g/", 0o700))
	for i := range 500 {
		_ = os.WriteFile(fmt.Sprintf("d/%040d", i), nil, 0o600)
	}
	dir, _ := os.Open("d")
	listed, err := dir.Readdirnames(0)
	show("readdir", len(listed), err)
	entries, _ := os.ReadDir(".")
	show("types", entries)
	show("write a folder", open("d", os.O_WRONLY))
	show("file", os.WriteFile("é \n", []byte("1"), 0o600), os.WriteFile("b", []byte("2"), 0o600))
	show("rmdir", syscall.Rmdir("d"), syscall.Rmdir("b"), syscall.Rmdir("none"), syscall.Rmdir("g/"))
	show("unlink", syscall.Unlink("d"), syscall.Unlink("b/"), syscall.Unlink("none"))
	show("rename over a file", syscall.Rename("é \n", "b"), read("b"))
	show("rename a file to a folder", syscall.Rename("b", "e/f"), syscall.Rename("b", "new/"), syscall.Rename("b/", "new"))
	show("rename a folder", syscall.Rename("d", "b"), syscall.Rename("e", "d"), syscall.Rename("e", "e/f/g"), syscall.Rename("d", "e/f"))
	show("remove all", os.RemoveAll("e"), open("e", os.O_RDONLY))
}

func links() {
	show("link", os.Link("b", "hard"), os.Link("b", "hard"), os.Link("none", "c"), os.Link("b", "c/"), read("hard"))
	show("symlink", os.Symlink("b", "soft"), os.Symlink("b", "soft"), os.Symlink("b", "c/"), read("soft"))
	show("readlink", both(os.Readlink("soft"))...)
	show("readlink a file", both(os.Readlink("b"))...)
	link, _ := os.Lstat("soft")
	target, _ := os.Stat("soft")
	show("lstat, stat", link.Mode().Type(), target.Mode().Type())
	show("no follow", open("soft", os.O_RDONLY|syscall.O_NOFOLLOW))
	show("loop", os.Symlink("loop", "loop"), open("loop", os.O_RDONLY))
	show("dangling", os.Symlink("later", "early"), open("early", os.O_RDONLY), open("early", os.O_CREATE|os.O_EXCL|os.O_WRONLY))
	show("create through a link", os.WriteFile("early", []byte("3"), 0o600), read("later"))
	show("up and down", os.Mkdir("h", 0o700), os.Symlink("../b", "h/up"), os.Symlink("h", "i"), read("i/up"))
	show("unlink a link", syscall.Rmdir("i"), syscall.Unlink("i"), syscall.Unlink("soft"), read("b"))
}

// escape expects "out" to be a link to the folder above, which holds "secret".
func escape() {
	_ = os.Symlink("..", "up")
	_ = os.WriteFile("mine", nil, 0o600)
	show("absolute link", os.Symlink("/etc", "etc"))
	for _, dir := range []string{"up", "out"} {
		secret := dir + "/secret"
		_, stat := os.Stat(secret)
		_, list := os.ReadDir(dir)
		show(dir, stat, list, open(secret, os.O_RDONLY), open(dir+"/new", os.O_CREATE|os.O_WRONLY), os.Mkdir(dir+"/new", 0o700),
			syscall.Unlink(secret), syscall.Rename(secret, "taken"), syscall.Rename("mine", secret), os.Link(secret, "taken"),
			os.Symlink("x", dir+"/new"), os.Chtimes(secret, time.Unix(1, 0), time.Unix(1, 0)), os.Truncate(secret, 0))
	}
}
