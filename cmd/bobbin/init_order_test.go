package main

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/test/e2e"
)

// A container's init takes the process over from a package initialiser, so it
// pays only for the packages that Go initialises before that one. The order
// follows from import paths and imports, and a new import can change it.
func TestInitStartsBeforeTheCostlyPackages(t *testing.T) {
	inInit, inCommand := initialised(t, "bobbin:init"), initialised(t, "bobbin", "version")
	for _, costly := range []string{
		"net/http",
		"crypto/tls",
		"google.golang.org/protobuf/types/descriptorpb",
		"github.com/bobbin-run/bobbin/proto/bobbin/v1",
		"github.com/bobbin-run/bobbin/sandbox",
	} {
		if !slices.Contains(inCommand, costly) {
			t.Errorf("%s has no initialiser: name another package here", costly)
		}
		if slices.Contains(inInit, costly) {
			t.Errorf("every init initialises %s: see the comment of package pid1", costly)
		}
	}
}

// initialised lists the packages whose initialisers returned, in a run of the binary.
func initialised(t *testing.T, args ...string) (packages []string) {
	// An init ends at once, since its descriptor 3 is not a socket to an agent.
	null, err := os.Open(os.DevNull)
	if err != nil {
		t.Fatal(err)
	}
	defer null.Close()
	cmd := &exec.Cmd{Path: e2e.Binary(t), Args: args, Env: []string{"GODEBUG=inittrace=1"}, ExtraFiles: []*os.File{null}}
	output, err := cmd.CombinedOutput()
	for line := range strings.Lines(string(output)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "init" {
			packages = append(packages, fields[1])
		}
	}
	if err != nil || !slices.Contains(packages, "os") {
		t.Fatalf("%q: %v\n%s", args, err, output)
	}
	return packages
}
