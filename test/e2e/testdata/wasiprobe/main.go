// Wasiprobe uses the part of WASI that its first argument names, and prints what it finds.
package main

import (
	"crypto/rand"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"time"
)

func main() {
	switch args := os.Args[2:]; os.Args[1] {
	case "args":
		fmt.Printf("%q\n", os.Args)
	case "env":
		for _, entry := range slices.Sorted(slices.Values(os.Environ())) {
			fmt.Println(entry)
		}
	case "secret":
		key := must(os.ReadFile(os.Getenv("KEY_FILE")))
		fmt.Fprintf(os.Stderr, "got %d and %d bytes: %s %s", len(os.Getenv("TOKEN")), len(key), os.Getenv("TOKEN"), key)
		os.Exit(1)
	case "streams":
		n := must(io.Copy(os.Stdout, os.Stdin))
		fmt.Fprintln(os.Stderr, "copied", n)
	case "clock":
		began := time.Now()
		time.Sleep(100 * time.Millisecond)
		fmt.Println(began.Unix(), time.Since(began).Milliseconds())
	case "random":
		fmt.Println(rand.Text())
	case "exit":
		os.Exit(must(strconv.Atoi(args[0])))
	case "files":
		check(os.MkdirAll("made/here", 0o755))
		check(os.WriteFile("made/here/draft", must(os.ReadFile(args[0])), 0o644))
		check(os.Rename("made/here/draft", "/made/copy"))
		check(os.Remove(args[0]))
		check(fs.WalkDir(os.DirFS("/"), ".", func(path string, _ fs.DirEntry, err error) error {
			fmt.Print(path, " ")
			return err
		}))
		fmt.Print(string(must(os.ReadFile("made/copy"))))
	case "hog":
		for held := [][]byte{}; ; {
			held = append(held, slices.Repeat([]byte{1}, 1<<20))
		}
	case "spin":
		for {
		}
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
