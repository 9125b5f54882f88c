package state

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"google.golang.org/protobuf/proto"

	"github.com/bobbin-run/bobbin/internal/atomicfile"
)

// A File is a [Store] in a bbolt file. Each record carries a checksum, because
// bbolt checks only its own first pages.
type File struct{ db *bolt.DB }

var (
	metaBucket, recordBucket = []byte("meta"), []byte("records")
	formatKey                = []byte("format")
)

// OpenFile opens or creates the file at path. One that is damaged, or is from a
// newer version, is refused and left as it is. Unless durable is set, commits
// do not wait for the disk.
func OpenFile(path string, durable bool) (*File, error) {
	if _, err := os.Stat(path); err == nil {
		if err := verify(path); err != nil {
			return nil, explain(path, err)
		}
	} else if err := create(path, durable); err != nil {
		return nil, explain(path, err)
	}
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: lockTimeout, NoSync: !durable, NoGrowSync: !durable})
	if err != nil {
		return nil, explain(path, err)
	}
	return &File{db}, nil
}

const lockTimeout = 2 * time.Second

func explain(path string, err error) error {
	if errors.Is(err, bolterrors.ErrTimeout) {
		return fmt.Errorf("%s is in use by another ResourceManager", path)
	}
	return fmt.Errorf("open the state in %s: %w", path, err)
}

// create makes the file under another name first, so that one that exists is whole.
func create(path string, durable bool) error {
	draft := path + ".new"
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	db, err := bolt.Open(draft, 0o600, &bolt.Options{Timeout: lockTimeout, NoSync: !durable, NoGrowSync: !durable})
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bolt.Tx) error {
		meta, err := tx.CreateBucket(metaBucket)
		if err != nil {
			return err
		}
		if _, err := tx.CreateBucket(recordBucket); err != nil {
			return err
		}
		return meta.Put(formatKey, []byte(strconv.Itoa(Format)))
	})
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft, path); err != nil || !durable {
		return err
	}
	return atomicfile.SyncDir(filepath.Dir(path))
}

// verify reads the whole file without writing to it.
func verify(path string) (err error) {
	damaged := func(cause any) error {
		return fmt.Errorf("it is damaged (%v); restore it from a backup, or move it away to start an empty cluster",
			cause)
	}
	// bbolt panics on a bad page, and faults on one past the end of the file.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged(cause)
		}
	}()
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: lockTimeout, ReadOnly: true, PreLoadFreelist: true})
	if errors.Is(err, bolterrors.ErrTimeout) || errors.Is(err, os.ErrPermission) {
		return err
	} else if err != nil {
		return damaged(err)
	}
	defer db.Close()
	var format int
	err = db.View(func(tx *bolt.Tx) (err error) {
		if tx.Bucket(metaBucket) == nil {
			return errors.New("it holds no ResourceManager's state")
		}
		format, err = strconv.Atoi(string(tx.Bucket(metaBucket).Get(formatKey)))
		return err
	})
	if err := CheckFormat(format); err != nil {
		return err
	}
	if err == nil {
		err = (&File{db}).Scan("", func(string, []byte) error { return nil })
	}
	if err != nil {
		return damaged(err)
	}
	return nil
}

// Commit makes all the writes, or none.
func (s *File) Commit(writes ...Write) error {
	return s.db.Update(func(tx *bolt.Tx) error {
		records := tx.Bucket(recordBucket)
		for _, w := range writes {
			key := []byte(w.Key)
			if w.Value == nil {
				if err := records.Delete(key); err != nil {
					return err
				}
				continue
			}
			value, err := proto.Marshal(w.Value)
			if err != nil {
				return err
			}
			if err := records.Put(key, binary.BigEndian.AppendUint32(value, checksum(key, value))); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *File) Get(key string, message proto.Message) error {
	return s.db.View(func(tx *bolt.Tx) error {
		stored := tx.Bucket(recordBucket).Get([]byte(key))
		if stored == nil {
			return ErrNotFound
		}
		value, err := verified([]byte(key), stored)
		if err != nil {
			return err
		}
		return proto.Unmarshal(value, message)
	})
}

func (s *File) Scan(prefix string, visit func(key string, value []byte) error) error {
	return s.db.View(func(tx *bolt.Tx) error {
		cursor := tx.Bucket(recordBucket).Cursor()
		start := []byte(prefix)
		for key, stored := cursor.Seek(start); key != nil && bytes.HasPrefix(key, start); key, stored = cursor.Next() {
			value, err := verified(key, stored)
			if err == nil {
				err = visit(string(key), value)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Close releases the file.
func (s *File) Close() error { return s.db.Close() }

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, value)
}

// verified returns a stored value without its checksum, if that matches.
func verified(key, stored []byte) ([]byte, error) {
	end := len(stored) - 4
	if end < 0 || binary.BigEndian.Uint32(stored[end:]) != checksum(key, stored[:end]) {
		return nil, fmt.Errorf("the record %.100q does not match its checksum", key)
	}
	return stored[:end], nil
}
