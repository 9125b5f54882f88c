// Index builds an inverted index: for every word, the files that hold it.
//
//	bobbin run ./examples/index --input books --output index
//	bobbin run ./examples/index --input books --output index --file common.txt --param ignore=common.txt
package main

import (
	"encoding/json"
	"iter"
	"strings"
	"unicode"

	"github.com/bobbin-run/bobbin/amsdk/mr"
)

func main() { mr.Main(index) }

type mention struct{ Word, File string }

type posting struct {
	File  string
	Count int
}

type entry struct {
	Files json.RawMessage `json:"files"` // the count for each
}

func index(job *mr.Job) {
	ignored := mr.Setup(job, func() (map[string]bool, error) {
		set := map[string]bool{}
		if name := job.Param("ignore", ""); name != "" {
			for word := range words(string(job.SideFile(name))) {
				set[word] = true
			}
		}
		return set, nil
	})
	mentions := mr.Map(mr.ReadLines(job.Input()), func(line string, emit func(mention, int)) error {
		for word := range words(line) {
			if !ignored()[word] {
				emit(mention{word, job.CurrentFile()}, 1)
			}
		}
		return nil
	})
	// Summing first shuffles each word once for a file, and not once for each mention.
	byWord := mr.Map(mr.Sum(mentions), func(p mr.Pair[mention, int], emit func(string, posting)) error {
		emit(p.Key.Word, posting{p.Key.File, p.Value})
		return nil
	})
	entries := mr.Reduce(byWord, func(word string, files iter.Seq[posting], emit func(string, entry)) error {
		counts := map[string]int{}
		for file := range files {
			counts[file.File] = file.Count
		}
		text, err := json.Marshal(counts)
		emit(word, entry{text})
		return err
	})
	mr.WriteJSONLines(entries, job.Output())
}

func words(text string) iter.Seq[string] {
	return strings.FieldsFuncSeq(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsNumber(r) })
}
