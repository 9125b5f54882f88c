// Package style holds the repository to the few rules that its linters cannot express.
package style

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const (
	root   = "../.."
	module = "github.com/bobbin-run/bobbin/"
)

// The linter sees only what a file imports. These rules are about all that a package links.
func TestPackagesDoNotLink(t *testing.T) {
	transport := []string{"net/http", "connectrpc.com/connect"}
	for name, banned := range map[string][]string{
		"amsdk":                 {module + "internal/gobuild"},
		"rm/internal/core":      transport,
		"rm/internal/scheduler": transport,
		"rm/internal/state":     transport,
		"rm/internal/registry":  transport,
	} {
		out, err := exec.Command("go", "list", "-deps", module+name).Output()
		if err != nil {
			t.Fatalf("go list %s: %v", name, err)
		}
		for _, linked := range strings.Fields(string(out)) {
			if slices.Contains(banned, linked) {
				t.Errorf("%s links %s", name, linked)
			}
		}
	}
}

func TestNoActionHidesInACondition(t *testing.T) {
	files := token.NewFileSet()
	for _, path := range sources(t) {
		file, err := parser.ParseFile(files, path, nil, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		if ast.IsGenerated(file) {
			continue
		}
		for node := range ast.Preorder(file) {
			if statement, ok := node.(*ast.IfStmt); ok && hidesAnAction(statement) {
				t.Errorf("%v: put what precedes the condition on a line of its own", files.Position(statement.Pos()))
			}
		}
	}
}

// hidesAnAction reports whether an if statement begins with anything but a
// declaration, or an assignment of the very error or flag that it then tests.
func hidesAnAction(statement *ast.IfStmt) bool {
	assignment, ok := statement.Init.(*ast.AssignStmt)
	switch {
	case !ok:
		return statement.Init != nil
	case assignment.Tok == token.DEFINE:
		return false
	}
	last := types.ExprString(assignment.Lhs[len(assignment.Lhs)-1])
	isOutcome := last == "ok" || strings.HasSuffix(strings.ToLower(last), "err")
	return !isOutcome || !strings.Contains(types.ExprString(statement.Cond), last)
}
