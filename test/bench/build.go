package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/test/e2e"
	"github.com/bobbin-run/bobbin/test/peers"
	"github.com/bobbin-run/bobbin/tools/release/binary"
)

// checkTools names all that is missing, before minutes go into the rest.
func checkTools(o options) error {
	var missing []error
	if _, err := os.Stat(javaSources); err != nil {
		missing = append(missing, fmt.Errorf("%w: run this from the root of the checkout", err))
	}
	const jdk = "a JDK of version 17, such as Debian's openjdk-17-jdk-headless"
	for _, need := range []struct {
		system, tool, source string
	}{
		{hadoopSystem, "javac", jdk},
		{hadoopSystem, "mvn", "Maven"},
		{sparkSystem, "javac", jdk},
		{sparkSystem, "micromamba", "it from https://mamba.readthedocs.io"},
		{plainSystem, "sort", "GNU coreutils"},
		{plainSystem, "xargs", "GNU findutils"},
	} {
		if _, err := exec.LookPath(need.tool); err != nil && o.has(need.system) {
			missing = append(missing, fmt.Errorf("%s is not on PATH: install %s, or leave %s out of -systems",
				need.tool, need.source, need.system))
		}
	}
	if _, err := exec.LookPath("python3"); err != nil && o.needsDuckDB() {
		missing = append(missing, errors.New("python3 is not on PATH, and DuckDB needs it: install Debian's python3-venv"))
	}
	if _, err := exec.LookPath("cargo"); err != nil && o.has(bobbinSystem) && o.engine != "wazero" {
		missing = append(
			missing,
			errors.New("cargo is not on PATH, and the Wasmtime runner needs it: install Rust, or add -engine wazero"),
		)
	}
	if o.hasRow("rested") || o.hasRow("small") || o.hasRow("wordcount") || o.hasRow("pairs") {
		_, err := e2e.Dictionary()
		missing = append(missing, err)
	}
	return errors.Join(missing...)
}

const javaSources = "test/bench/java"

// build installs the chosen systems, and compiles their jobs into the bench's folder.
func (b *bench) build(ctx context.Context) error {
	if b.hasRow("pandas") {
		if _, err := peers.InstallPandas(ctx); err != nil {
			return err
		}
	}
	if b.hasRow("noop") && b.has(schedulersSystem) {
		_, pythonErr := peers.InstallSchedulers(ctx)
		if _, err := peers.InstallNomad(ctx); err != nil || pythonErr != nil {
			return errors.Join(err, pythonErr)
		}
	}
	if b.needsDuckDB() || b.hasRow("python") {
		log.Print("preparing Python")
		if _, err := peers.InstallPython(ctx); err != nil {
			return err
		}
	}
	for _, step := range []struct {
		system string
		build  func(context.Context) error
	}{{bobbinSystem, b.buildBobbin}, {hadoopSystem, b.buildHadoop}, {sparkSystem, b.buildSpark}, {plainSystem, b.buildPlain}} {
		if b.has(step.system) {
			log.Print("preparing ", step.system)
			if err := step.build(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *bench) buildBobbin(ctx context.Context) error {
	build := binary.Build{Out: b.path("bobbin")}
	if err := build.Run(ctx); err != nil {
		return err
	}
	if b.engine != "wazero" {
		if err := (binary.Runner{}).Install(ctx, b.path(binary.RunnerName)); err != nil {
			return err
		}
	}
	var commands [][]string
	for _, job := range b.chosenJobs() {
		commands = append(
			commands,
			append([]string{b.path("bobbin"), "build", "-o", b.path(bundleName(job) + ".bobbin")}, strings.Fields(job)...),
		)
	}
	if b.hasRow("scheduler") {
		commands = append(commands, []string{"go", "test", "-c", "-trimpath", "-o", b.path("scheduler.test"), "./rm/internal/scheduler"})
	}
	for _, args := range commands {
		cmd := exec.CommandContext(ctx, args[0], args[1:]...)
		cmd.Env = buildEnv()
		if err := peers.Run(cmd); err != nil {
			return err
		}
	}
	return nil
}

func (o options) chosenJobs() (jobs []string) {
	for _, r := range o.chosenRows() {
		jobs = append(jobs, r.jobs...)
	}
	return slices.Compact(slices.Sorted(slices.Values(jobs)))
}

// bundleName is a job's last folder with its flags. A starter also has its language.
func bundleName(job string) string {
	return filepath.Base(strings.NewReplacer(" ", "", "/starter", "-starter").Replace(job))
}

// buildEnv keeps what cargo compiles out of the checkout.
func buildEnv() []string {
	cache, _ := os.UserCacheDir() // Without one, nothing could have been installed.
	return append(os.Environ(), binary.Static, "CARGO_TARGET_DIR="+filepath.Join(cache, "bobbin-tools", "jobs"))
}

func (b *bench) buildHadoop(ctx context.Context) error {
	h, err := peers.InstallHadoop(ctx, b.path("hadoop-conf"))
	if err != nil {
		return err
	}
	if _, _, err := peers.InstallShell(ctx); err != nil {
		return err
	}
	return b.buildJar(ctx, hadoopSystem, h.Jars)
}

func (b *bench) buildSpark(ctx context.Context) error {
	home, err := peers.InstallSpark(ctx)
	if err != nil {
		return err
	}
	return b.buildJar(ctx, sparkSystem, filepath.Join(home, "jars", "*"))
}

// buildJar makes SYSTEM.jar of the sources for a system, and those that all share.
func (b *bench) buildJar(ctx context.Context, system, classPath string) error {
	shared, _ := filepath.Glob(filepath.Join(javaSources, "*.java"))
	own, _ := filepath.Glob(filepath.Join(javaSources, system, "*.java"))
	classes := b.path(system + "-classes")
	// The two warnings that are left out are about the peers' own jars.
	flags := []string{"-Xlint:all,-path,-classfile", "-Werror", "-proc:none", "-cp", classPath, "-d", classes}
	if err := peers.Run(exec.CommandContext(ctx, "javac", slices.Concat(flags, shared, own)...)); err != nil {
		return err
	}
	return peers.Run(exec.CommandContext(ctx, "jar", "--create", "--file", b.path(system+".jar"), "-C", classes, "."))
}
