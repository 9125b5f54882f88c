// Release builds Bobbin's static archives and Debian packages. Run it at the root
// of the repository:
//
//	go run ./tools/release -version 1.2.0
//
// The same commit and compilers give the same bytes. It needs cargo, for the Wasmtime runner.
package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/tools/release/binary"
)

var (
	targets     = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64"}
	versionForm = regexp.MustCompile(`^\d+\.\d+\.\d+(-[0-9A-Za-z.]+)?$`)
)

func main() {
	log.SetFlags(0)
	var r release
	flag.StringVar(&r.version, "version", "", "like 1.2.0 or 1.2.0-rc.1 (default: 0.0.0 with the commit's time and hash)")
	flag.StringVar(&r.out, "out", "dist", "the `folder` to write to")
	flag.StringVar(&r.maintainer, "maintainer", "Bobbin <bobbin@localhost>", "who answers for the Debian package")
	chosen := flag.String("targets", strings.Join(targets, ","), "the platforms to build for")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := r.run(strings.Split(*chosen, ",")); err != nil {
		log.Fatal("release: ", err)
	}
}

type release struct {
	version, out, maintainer string
	time                     time.Time // of the commit
	sums                     bytes.Buffer
}

func (r *release) run(chosen []string) error {
	for _, target := range chosen {
		if !slices.Contains(targets, target) {
			return fmt.Errorf("target %q is not one of %s", target, strings.Join(targets, ", "))
		}
	}
	if _, err := os.Stat("cmd/bobbin"); err != nil {
		return errors.New("run this at the root of the repository")
	}
	if err := r.stamp(); err != nil {
		return err
	}
	if err := os.MkdirAll(r.out, 0o755); err != nil {
		return err
	}
	for _, target := range chosen {
		system, arch, _ := strings.Cut(target, "/")
		if err := r.build(system, arch); err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
	}
	return r.write("SHA256SUMS", r.sums.Bytes())
}

// stamp settles the version and the time that every file gets.
func (r *release) stamp() error {
	commit, err := output(nil, "git", "log", "-1", "--format=%ct %h")
	if err != nil {
		return err
	}
	when, hash, _ := strings.Cut(strings.TrimSpace(commit), " ")
	seconds, err := strconv.ParseInt(when, 10, 64)
	if err != nil {
		return err
	}
	r.time = time.Unix(seconds, 0).UTC()
	r.version = strings.TrimPrefix(r.version, "v")
	if r.version == "" {
		r.version = "0.0.0-" + r.time.Format("20060102150405") + ".g" + hash
	}
	if !versionForm.MatchString(r.version) {
		return fmt.Errorf("version %q is not like 1.2.0 or 1.2.0-rc.1", r.version)
	}
	if strings.ContainsAny(r.maintainer, "\r\n") {
		return errors.New("the maintainer must be on one line")
	}
	return nil
}

func output(env []string, program string, args ...string) (string, error) {
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w", program, args[0], err)
	}
	return string(out), nil
}

func (r *release) build(system, arch string) error {
	scratch, err := os.MkdirTemp("", "bobbin-release-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	platform := []string{"GOOS=" + system, "GOARCH=" + arch}
	program := filepath.Join(scratch, "bobbin")
	build := binary.Build{Out: program, Version: "v" + r.version, Env: platform}
	if err := build.Run(context.Background()); err != nil {
		return err
	}
	const format = "{{if .Standard}}Go\t{{.Root}}{{else if not .Module.Main}}{{.Module.Path}}\t{{.Module.Dir}}{{end}}"
	modules, err := output(append(platform, binary.Static), "go", "list", "-deps", "-f", format, "./cmd/bobbin")
	if err != nil {
		return err
	}
	programs, crates, err := addRunner([]string{program}, system+"/"+arch)
	if err != nil {
		return err
	}
	notices, err := licences(modules + crates)
	if err != nil {
		return err
	}
	name := fmt.Sprintf("bobbin-%s-%s-%s", r.version, system, arch)
	var content tree
	for _, program := range programs {
		content.copy(name+"/"+filepath.Base(program), program, 0o755)
	}
	content.addDocuments(name, notices)
	if system == "linux" {
		content.copyAll(name+"/systemd", "deploy/systemd/*.service", 0o644)
	}
	archive, err := content.pack(r.time)
	if err != nil {
		return err
	}
	if err := r.write(name+".tar.gz", archive); err != nil || system != "linux" {
		return err
	}
	return r.buildDeb(arch, programs, notices)
}

// addRunner adds the Wasmtime runner to the programs, if this machine can build it for the platform.
func addRunner(programs []string, platform string) (_ []string, crates string, _ error) {
	runner := binary.Runner{Platform: platform}
	built, err := runner.Build(context.Background())
	if errors.Is(err, binary.ErrNoToolchain) {
		log.Printf("release: %s goes without %s: %v", platform, binary.RunnerName, err)
		return programs, "", nil
	}
	if err == nil {
		crates, err = runner.Crates(context.Background())
	}
	return append(programs, built), crates, err
}

// licences gathers those of what the programs are made from. Each line of the list is a name, a tab and a folder.
func licences(list string) ([]byte, error) {
	var all bytes.Buffer
	for _, line := range slices.Compact(slices.Sorted(strings.Lines(list))) {
		module, dir, _ := strings.Cut(strings.TrimSpace(line), "\t")
		entries, _ := os.ReadDir(dir) // a blank line names none
		for _, entry := range entries {
			if name := entry.Name(); !entry.IsDir() && licenceFile.MatchString(name) {
				text, err := os.ReadFile(filepath.Join(dir, name))
				if err != nil {
					return nil, err
				}
				fmt.Fprintf(&all, "==> %s: %s <==\n\n%s\n", module, name, text)
			}
		}
	}
	return all.Bytes(), nil
}

var licenceFile = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice)(\.md|\.txt|-\w+)?$`)

func (r *release) write(name string, data []byte) error {
	path := filepath.Join(r.out, name)
	if err := os.WriteFile(path, data, 0o644); err != nil {
		return err
	}
	fmt.Fprintf(&r.sums, "%x  %s\n", sha256.Sum256(data), name)
	fmt.Println(path)
	return nil
}
