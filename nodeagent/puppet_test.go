package nodeagent

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/bobbin-run/bobbin/internal/door"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/sandbox"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "builtin" {
		runPuppet()
	}
	os.Exit(m.Run())
}

// runPuppet is the test binary as a container's payload. It takes commands from
// a FIFO in its working directory, and prints a line in answer to each.
func runPuppet() {
	d := must(door.Inherited())
	if err := syscall.Mkfifo("commands", 0o600); err != nil {
		panic(err)
	}
	commands := bufio.NewScanner(must(os.OpenFile("commands", os.O_RDWR, 0)))
	client := &http.Client{Transport: d.Transport()}
	for fmt.Println(`"ready"`); commands.Scan(); {
		answer, err := obey(d, client, strings.Fields(commands.Text()))
		if err != nil {
			answer = "error: " + err.Error()
		}
		fmt.Printf("%q\n", answer)
	}
}

// linuxCommands are those that the tests for Linux add.
var linuxCommands = map[string]func(d *door.Door, args []string) (string, error){}

func obey(d *door.Door, client *http.Client, words []string) (string, error) {
	ctx := context.Background()
	fill := func(f *os.File, err error) (string, error) {
		if err != nil {
			return "", err
		}
		_, err = f.WriteString(strings.Repeat(words[2], must(strconv.Atoi(words[3]))))
		return "ok", errors.Join(err, f.Close())
	}
	switch words[0] {
	case "get": // URL [HEADER VALUE]...
		request := must(http.NewRequest(http.MethodGet, words[1], nil))
		for i := 2; i < len(words); i += 2 {
			request.Header.Set(words[i], words[i+1])
		}
		response, err := client.Do(request)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		return fmt.Sprintf("%d %s", response.StatusCode, body), err
	case "post": // URL MIB
		response, err := client.Post(words[1], "", bytes.NewReader(make([]byte, must(strconv.Atoi(words[2]))<<20)))
		if err != nil {
			return "", err
		}
		return response.Status, response.Body.Close()
	case "listen":
		go http.Serve(must(d.Listen(ctx)), http.HandlerFunc(describeCall)) //nolint:errcheck // It serves until the process ends.
	case "read":
		f, err := d.Open(ctx, words[1])
		if err != nil {
			return "", err
		}
		defer f.Close()
		return string(must(io.ReadAll(f))), nil
	case "create": // PATH TEXT TIMES
		return fill(d.Create(ctx, words[1]))
	case "keep": // NAME TEXT TIMES
		return fill(d.Keep(ctx, words[1]))
	case "mkdir":
		return "ok", d.MkdirAll(ctx, words[1])
	case "env":
		return os.Getenv(words[1]), nil
	case "uid":
		return strconv.Itoa(os.Getuid()), nil
	case "ignore-sigterm":
		signal.Ignore(syscall.SIGTERM)
	case "hold": // MIB
		memory := make([]byte, must(strconv.Atoi(words[1]))<<20)
		for i := 0; i < len(memory); i += 4096 {
			memory[i] = 1
		}
		time.Sleep(time.Hour)
		runtime.KeepAlive(memory)
	case "exit":
		os.Exit(must(strconv.Atoi(words[1])))
	default:
		return linuxCommands[words[0]](d, words[1:])
	}
	return "ok", nil
}

// describeCall is the puppet's handler as a master.
func describeCall(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/stall" {
		fmt.Println(`"stalled"`)
		time.Sleep(time.Hour)
	}
	must(io.Copy(io.Discard, r.Body))
	fmt.Fprintf(w, "%s from %s, credential %q", r.URL.RequestURI(), r.Header.Values(door.CallerHeader), r.Header.Get("Authorization"))
}

// A puppet is the test's handle on such a container.
type puppet struct {
	*grant
	commands *os.File
	offset   int64
}

func puppetLaunch(paths ...*pb.PathGrant) *pb.Launch {
	return &pb.Launch{Payload: &pb.Launch_Builtin{Builtin: &pb.BuiltinPayload{Name: "puppet"}}, Paths: paths}
}

func (g *grant) puppet(launch *pb.Launch) *puppet {
	g.t.Helper()
	check(g.t, g.start(launch))
	p := &puppet{grant: g}
	p.readAnswer()
	p.commands = must(os.OpenFile(filepath.Join(sandbox.WorkDir(g.dir()), "commands"), os.O_WRONLY, 0))
	g.t.Cleanup(func() { p.commands.Close() })
	return p
}

func (p *puppet) tell(command string) { must(p.commands.WriteString(command + "\n")) }

// readAnswer follows the container's log to the end of its next line.
func (p *puppet) readAnswer() string {
	p.t.Helper()
	line := ""
	for !strings.HasSuffix(line, "\n") {
		page := must(p.log(&pb.LogRange{Stream: pb.LogStream_LOG_STREAM_STDOUT, Offset: p.offset, Wait: true}))
		if page.Complete && len(page.Data) == 0 {
			p.t.Fatalf("the puppet has ended: %v", p.end())
		}
		line, p.offset = line+string(page.Data), page.NextOffset
	}
	return must(strconv.Unquote(strings.TrimSpace(line)))
}

func (p *puppet) ask(command string) string {
	p.t.Helper()
	p.tell(command)
	return p.readAnswer()
}

func (p *puppet) expect(command, want string) {
	p.t.Helper()
	if got := p.ask(command); !strings.Contains(got, want) {
		p.t.Errorf("%s: got %q, want %q", command, got, want)
	}
}

// expectEventually repeats a command until it gets the answer, as an SDK retries.
func (p *puppet) expectEventually(command, want string) {
	p.t.Helper()
	eventually(p.t, command+" answers "+want, func() bool { return strings.Contains(p.ask(command), want) })
}
