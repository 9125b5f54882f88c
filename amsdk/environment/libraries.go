package environment

import (
	"bytes"
	"context"
	"debug/elf"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// libc lists the parts of glibc. They work only with one another, so a pack has all of them or none.
var libc = []string{
	"libc.so.6", "libm.so.6", "libmvec.so.1", "libpthread.so.0", "libdl.so.2", "librt.so.1", "libutil.so.1", "libanl.so.1",
	"libresolv.so.2", "libnsl.so.1", "libnss_files.so.2", "libnss_dns.so.2",
}

// A binaryFile is what an ELF file tells the loader.
type binaryFile struct {
	machine elf.Machine
	loader  string
	needed  []string
	folders []string // to search
}

func readBinary(name string) (b binaryFile, ok bool) {
	file, err := elf.Open(name)
	if err != nil {
		return b, false
	}
	defer file.Close()
	b.machine = file.Machine
	b.needed, _ = file.DynString(elf.DT_NEEDED) // A file that is this damaged cannot be loaded either.
	for _, tag := range []elf.DynTag{elf.DT_RPATH, elf.DT_RUNPATH} {
		paths, _ := file.DynString(tag)
		for _, folder := range filepath.SplitList(strings.Join(paths, ":")) {
			b.folders = append(b.folders, withOrigin(folder, name))
		}
	}
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			text, _ := io.ReadAll(io.LimitReader(segment.Open(), 4096))
			b.loader = string(bytes.TrimRight(text, "\x00"))
		}
	}
	return b, true
}

func withOrigin(text, file string) string {
	return strings.NewReplacer("$ORIGIN", path.Dir(file), "${ORIGIN}", path.Dir(file)).Replace(text)
}

// A libraryFinder looks for shared libraries where the loader does.
type libraryFinder struct {
	main    binaryFile
	folders []string
	// withLibc means that the C library goes along.
	withLibc bool
	seen     map[string]bool
	found    []source
}

// findLibraries returns the shared libraries that an executable, its extensions and the packages take from this machine.
// The executable has the name packed in the pack. So has the loader, which is empty if that stays behind.
func findLibraries(ctx context.Context, executable, packed string, extensions, packages []item) (_ []source, loader string) {
	main, ok := readBinary(executable)
	if !ok || main.loader == "" {
		return nil, ""
	}
	f := &libraryFinder{main: main, seen: map[string]bool{path.Base(main.loader): true}}
	f.folders = slices.Concat(main.folders, filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")), systemFolders(ctx, main.loader))
	// Before glibc 2.33, the loader cannot start a program under another name.
	if code, err := os.ReadFile(main.loader); err == nil && bytes.Contains(code, []byte("argv0")) {
		loader = path.Join(libcFolder, path.Base(main.loader))
		f.withLibc, f.found = true, []source{{From: main.loader, To: loader}}
	}
	f.follow(executable, packed)
	// The node's libraries may ask for any part of the C library, which itself loads libgcc_s when a thread exits.
	for _, name := range append(slices.Clone(libc), "libgcc_s.so.1") {
		f.need(name, nil)
	}
	for _, items := range [][]item{extensions, packages} {
		for _, i := range items { // Wheels bring most of their own.
			f.seen[path.Base(i.name)] = true
		}
		for _, i := range items {
			if i.isFile() && strings.Contains(path.Base(i.name), ".so") {
				f.follow(i.from, i.name)
			}
		}
	}
	return f.found, loader
}

// systemFolders lists those of the loader's cache, and the usual ones.
func systemFolders(ctx context.Context, loader string) (folders []string) {
	listing, _ := exec.CommandContext(ctx, "/sbin/ldconfig", "-p").Output() // Not every system has it.
	for line := range strings.Lines(string(listing)) {
		_, file, ok := strings.Cut(strings.TrimSpace(line), " => ")
		// Below glibc-hwcaps lie builds that need this machine's kind of processor.
		if ok && !slices.Contains(folders, path.Dir(file)) && !strings.Contains(file, "/glibc-hwcaps/") {
			folders = append(folders, path.Dir(file))
		}
	}
	if target, err := filepath.EvalSymlinks(loader); err == nil {
		folders = append(folders, path.Dir(target))
	}
	return append(folders, "/lib", "/usr/local/lib", "/usr/lib")
}

// follow adds what a file needs, which has the name packed in the pack.
func (f *libraryFinder) follow(file, packed string) {
	b, ok := readBinary(file)
	if !ok || b.machine != f.main.machine {
		return
	}
	for _, name := range b.needed {
		if !strings.Contains(name, "ORIGIN") {
			f.need(name, b.folders)
		} else if to := path.Clean(withOrigin(name, packed)); filepath.IsLocal(to) && !f.seen[path.Base(to)] {
			f.take(withOrigin(name, file), to)
		}
	}
}

// need leaves a library that is missing here for its user to miss on the node too.
func (f *libraryFinder) need(name string, folders []string) {
	isDriver := strings.HasPrefix(name, "libcuda.so") || strings.HasPrefix(name, "libnvidia-") // It must match the node's kernel.
	folder := libFolder
	if slices.Contains(libc, name) {
		folder = libcFolder
	}
	if f.seen[name] || isDriver || strings.Contains(name, "/") || folder == libcFolder && !f.withLibc {
		return
	}
	for _, dir := range slices.Concat(folders, f.folders) {
		if path.IsAbs(dir) && f.take(path.Join(dir, name), path.Join(folder, name)) {
			return
		}
	}
}

func (f *libraryFinder) take(from, to string) bool {
	if b, ok := readBinary(from); !ok || b.machine != f.main.machine {
		return false
	}
	f.seen[path.Base(to)], f.found = true, append(f.found, source{From: from, To: to})
	f.follow(from, to)
	return true
}
