// Faulty counts words, and at the word "boom" misbehaves as --param fault=KIND says.
// The faults share one program because each program takes seconds to compile.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/amsdk/mr"
)

func main() { mr.Main(faulty) }

func faulty(job *mr.Job) {
	fault := job.Param("fault", "")
	if fault == "plan" {
		panic("no plan today")
	}
	words := mr.Map(mr.ReadLines(job.Input()), func(line string, emit func(string, int64)) error {
		for word := range strings.FieldsSeq(line) {
			if word == "boom" {
				if err := misbehave(fault); err != nil {
					return err
				}
			}
			emit(word, 1)
		}
		return nil
	})
	mr.WriteTSV(mr.Sum(words), job.Output())
}

var hoard [][]byte

func misbehave(fault string) error {
	fmt.Println("met boom")
	switch fault {
	case "panic":
		panic("the word was too loud")
	case "error":
		return errors.New("the word is not allowed \x1b[2J")
	case "secret":
		key, _ := os.ReadFile(os.Getenv("KEY_FILE"))
		told := fmt.Sprintf("got %d and %d bytes: %s %s", len(os.Getenv("TOKEN")), len(key), os.Getenv("TOKEN"), key)
		fmt.Println(told)
		return errors.New(told)
	case "exit":
		os.Exit(3)
	case "loop":
		for {
		}
	case "sleep":
		time.Sleep(time.Hour)
	case "dawdle":
		time.Sleep(200 * time.Millisecond)
	case "memory":
		for {
			hoard = append(hoard, []byte(strings.Repeat("x", 1<<20)))
		}
	}
	return nil
}
