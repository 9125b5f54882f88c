// Package memo carries a task's files into the cluster's store of kept results, and out again.
// It does not know what makes a result hold.
package memo

import (
	"bytes"
	"iter"
	"net/http"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/internal/reuse"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

// Node is where a map output is said to be that an earlier run has kept. No real node has such a name.
const Node = "(cache)"

const digestSize = 16

// Store returns the store of the application's user, for a container's client.
func Store(client *http.Client) reuse.Client {
	return reuse.Client{HTTP: client, URL: amsdk.ManagerURL}
}

// Files yields those of a memo, each with its place in the store.
func Files(m *mapreducev1.Memo) iter.Seq2[*mapreducev1.MemoFile, reuse.Range] {
	return func(yield func(*mapreducev1.MemoFile, reuse.Range) bool) {
		var offset int64
		for _, file := range m.GetFiles() {
			if !yield(file, reuse.Range{Key: m.Key, ID: m.Id, Offset: offset, Size: file.Size}) {
				return
			}
			offset += file.Size
		}
	}
}

// MapOutput finds one by what follows the task's destination in its name. It returns nil if m has none such.
func MapOutput(m *mapreducev1.Memo, name string) (*mapreducev1.MemoFile, reuse.Range) {
	for file, at := range Files(m) {
		if file.MapOutput && file.Name == name {
			return file, at
		}
	}
	return nil, reuse.Range{}
}

// Segment returns the digest of one partition of a map output, or nil if that is empty.
func Segment(file *mapreducev1.MemoFile, partition int) []byte {
	digest := file.Digests[partition*digestSize:][:digestSize]
	if bytes.Equal(digest, make([]byte, digestSize)) {
		return nil
	}
	return digest
}
