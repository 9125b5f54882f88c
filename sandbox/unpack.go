package sandbox

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http/httputil"
	"os"
	"sync"

	"github.com/bobbin-run/bobbin/internal/door"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/tempdir"
	"github.com/bobbin-run/bobbin/internal/untar"
	"github.com/bobbin-run/bobbin/sandbox/internal/pid1"
)

// unpackName, as argv[0], makes the binary fill its working directory. Its argument is an
// [unpackOrder], and the archives come through its door, each in HTTP's chunked encoding.
const unpackName = "bobbin:unpack"

const unpackMemory = resource.GiB

type unpackOrder struct {
	Archives int
	Limit    int64
	Place    string
	Layered  bool
}

func init() {
	if len(os.Args) == 2 && os.Args[0] == unpackName {
		exitWith(0, unpackHere(os.Args[1]))
	}
}

func unpackHere(argument string) error {
	var order unpackOrder
	if err := json.Unmarshal([]byte(argument), &order); err != nil {
		return err
	}
	stream := bufio.NewReaderSize(os.NewFile(pid1.DoorFD, "archives"), 256<<10)
	archives := func(yield func(io.Reader) bool) {
		for range order.Archives {
			if !yield(httputil.NewChunkedReader(stream)) {
				return
			}
		}
	}
	return untar.Into(".", archives, untar.Options{Limit: resource.Bytes(order.Limit), Place: order.Place, Layered: order.Layered})
}

// Unpack fills the empty folder treeDir from archives. That happens in a container in dir, which is
// removed again, as the user id uid, which no tenant's container should have. After an error, discard treeDir.
func (r *Runtime) Unpack(ctx context.Context, dir, treeDir string, uid uint32, archives []io.Reader, options untar.Options) error {
	order, err := json.Marshal(unpackOrder{len(archives), int64(options.Limit), options.Place, options.Layered})
	if err != nil {
		return err
	}
	helper := Payload{kind: kindHelper, args: []string{unpackName, string(order)}, module: treeDir}
	spec, err := r.Spec(dir, Task{Payload: helper, Memory: unpackMemory, CPU: resource.Core, Burst: true, Pids: minOwnPids, UID: uid})
	if err != nil {
		return err
	}
	stream, far, err := door.StreamPair()
	if err != nil {
		return err
	}
	c, err := r.Start(dir, spec, Options{Door: far, AgentDoor: far, LogLimit: resource.MiB})
	far.Close()
	if err != nil {
		return errors.Join(err, stream.Close(), tempdir.RemoveAll(dir))
	}
	var sender sync.WaitGroup
	sender.Go(func() {
		defer stream.Close() // An archive that breaks off then fails the helper.
		for _, archive := range archives {
			chunks := httputil.NewChunkedWriter(stream)
			if _, err := io.CopyBuffer(chunks, archive, make([]byte, 256<<10)); err != nil || chunks.Close() != nil {
				return
			}
		}
	})
	exit, err := c.Wait(ctx)
	err = cmp.Or(err, c.Remove())
	stream.Close()
	sender.Wait()
	switch {
	case err != nil:
		return err
	case exit.Limit != "":
		return fmt.Errorf("it is too costly to unpack: %s", exit.Message)
	case exit.Reason != Completed:
		return errors.New(exit.Message)
	}
	return c.takeBack(treeDir)
}

// takeBack gives a folder that a helper has filled to this process's user.
func (c *Container) takeBack(dir string) error {
	if c.plan.UID == 0 {
		return nil
	}
	return chownTree(dir, os.Geteuid(), os.Getegid())
}
