package state

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func filled(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "state.db")
	file, err := OpenFile(path, false)
	check(t, err)
	var writes []Write
	for i := range 300 {
		writes = append(writes, Write{
			NodeKey(fmt.Sprint(i)), &JoinToken{Node: fmt.Sprint("the-record-of-", i, strings.Repeat(".", 100))},
		})
	}
	check(t, errors.Join(file.Commit(writes...), file.Commit(Write{Key: NodeKey("7")}), file.Close()))
	return path
}

func TestRecordsSurviveReopening(t *testing.T) {
	file, err := OpenFile(filled(t), false)
	check(t, err)
	defer file.Close()
	records, err := Load[JoinToken](file, NodePrefix)
	if err != nil || len(records) != 299 || !strings.HasPrefix(records["42"].GetNode(), "the-record-of-42.") {
		t.Errorf("got %d records, %v", len(records), err)
	}
	if err := file.Get(NodeKey("7"), &JoinToken{}); !errors.Is(err, ErrNotFound) {
		t.Errorf("a removed record gave %v", err)
	}
}

func TestBadFilesAreRefusedAndLeftAlone(t *testing.T) {
	newer := filled(t)
	db, err := bolt.Open(newer, 0o600, nil)
	check(t, err)
	check(t, errors.Join(db.Update(func(tx *bolt.Tx) error {
		return tx.Bucket(metaBucket).Put(formatKey, []byte("99"))
	}), db.Close()))
	future, err := os.ReadFile(newer)
	check(t, err)
	good, err := os.ReadFile(filled(t))
	check(t, err)
	page := os.Getpagesize()
	for name, c := range map[string]struct {
		data []byte
		want string
	}{
		"newer":        {future, "it has format 99"},
		"empty":        {nil, "damaged"},
		"foreign":      {bytes.Repeat([]byte("not a database\n"), 5000), "damaged"},
		"cut short":    {good[:5*page], "damaged"},
		"zeroed pages": {append(bytes.Clone(good[:2*page]), make([]byte, len(good)-2*page)...), "damaged"},
		"one bit": {
			bytes.ReplaceAll(good, []byte("record-of-42."), []byte("record-of-43.")),
			"does not match its checksum",
		},
	} {
		path := filepath.Join(t.TempDir(), "state.db")
		check(t, os.WriteFile(path, c.data, 0o600))
		_, err := OpenFile(path, false)
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
		if after, err := os.ReadFile(path); err != nil || !bytes.Equal(after, c.data) {
			t.Errorf("%s: the file was changed (%v)", name, err)
		}
	}
}
