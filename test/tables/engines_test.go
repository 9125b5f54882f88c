//go:build tables

// Package tables checks that Bobbin's files open with the same values in DuckDB, pyarrow and Spark, and the reverse.
package tables

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
	"github.com/bobbin-run/bobbin/test/e2e"
	"github.com/bobbin-run/bobbin/test/peers"
)

func TestMain(m *testing.M) { e2e.Main(m) }

// A place is a folder that holds one of the tables of samples.py.
type place struct {
	Sample string
	Path   string
	Format string   // parquet, csv or json
	By     []string // the columns that it is partitioned by
}

// A request is what serve.py takes.
type request struct {
	place
	Do, Engine, Codec string
}

// engines is a running serve.py.
type engines struct {
	requests *json.Encoder
	answers  *json.Decoder
	log      string
}

func startEngines(t *testing.T) engines {
	programs, err := peers.InstallPython(t.Context())
	storagetest.Must(t, err)
	dir := t.TempDir()
	answers, answering, err := os.Pipe()
	storagetest.Must(t, err)
	defer answering.Close()
	cmd := exec.Command(filepath.Join(programs, "python"), "-B", e2e.Repo("test/tables/serve.py"))
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "SPARK_") })
	cmd.Env = append(cmd.Env, "LC_ALL=C.UTF-8", "SPARK_LOCAL_IP=127.0.0.1", "SPARK_LOCAL_DIRS="+dir, "TMPDIR="+dir)
	cmd.ExtraFiles = []*os.File{answering}
	requests, err := cmd.StdinPipe()
	storagetest.Must(t, err)
	e := engines{json.NewEncoder(requests), json.NewDecoder(answers), filepath.Join(dir, "engines.log")}
	python, err := peers.Start(cmd, e.log)
	storagetest.Must(t, err)
	t.Cleanup(func() {
		_ = requests.Close()
		_, _ = io.Copy(io.Discard, answers) // until it has ended, and Spark with it
		_ = answers.Close()
		python.Stop()
	})
	return e
}

// ask fails the test if the request does.
func (e engines) ask(t *testing.T, r request) {
	t.Helper()
	var problem string
	err := e.requests.Encode(r)
	if err == nil {
		err = e.answers.Decode(&problem)
	}
	if err != nil {
		log, _ := os.ReadFile(e.log)
		t.Fatalf("serve.py has ended: %v\n%s", err, log)
	}
	if problem != "" {
		t.Errorf("%+v:\n%s", r, problem)
	}
}
