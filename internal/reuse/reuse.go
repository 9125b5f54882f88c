// Package reuse is the way from a container to the results that the ResourceManager keeps
// for its user. It knows nothing of what they hold.
//
// A result has a key, an id that tells it from another of the same key, a short note, and data:
//
//	PUT  /reuse/KEY?id=ID&note=LENGTH   the note, and then the data
//	POST /reuse/notes                   a line for each key; the answer has for each a length and the note
//	POST /reuse/ranges                  a [Range] in each line; the answer has for each a length and the bytes
//
// A length has eight bytes, little-endian. It is [Missing] for what is not there.
package reuse

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/rpc"
)

// The routes and their limits.
const (
	Route       = "/reuse"
	NotesRoute  = Route + "/notes"
	RangesRoute = Route + "/ranges"

	MaxNote  = 16 << 20
	MaxBatch = 1000
	MaxID    = 32
	Missing  = -1
)

// ErrMissing means that a result has been evicted, cleared, replaced or cut short.
var ErrMissing = errors.New("the kept result is no longer there")

// A Range is a part of one result's data.
type Range struct {
	Key, ID      string
	Offset, Size int64
}

// String returns one word.
func (r Range) String() string { return fmt.Sprintf("%s:%s:%d:%d", r.Key, r.ID, r.Offset, r.Size) }

// ParseRange reads what [Range.String] wrote.
func ParseRange(word string) (r Range, err error) {
	_, err = fmt.Sscan(strings.ReplaceAll(word, ":", " "), &r.Key, &r.ID, &r.Offset, &r.Size)
	return r, err
}

// Slice returns a part of r.
func (r Range) Slice(start, end int64) Range {
	return Range{r.Key, r.ID, r.Offset + start, end - start}
}

// A Client repeats a call for as long as the ResourceManager is away.
type Client struct {
	HTTP *http.Client
	// URL is the ResourceManager's.
	URL string
}

// Put keeps a result. The cluster refuses one for which it has no room.
func (c Client) Put(ctx context.Context, key, id string, note []byte, size int64, data func() io.Reader) error {
	route := fmt.Sprintf("%s/%s?id=%s&note=%d", Route, key, id, len(note))
	body, err := c.call(ctx, http.MethodPut, route, int64(len(note))+size, func() io.Reader {
		return io.MultiReader(bytes.NewReader(note), data())
	})
	if err == nil {
		body.Close()
	}
	return err
}

// Notes returns the note of each key, or nil for one that has no result. That counts as a use of the results.
func (c Client) Notes(ctx context.Context, keys []string) ([][]byte, error) {
	return c.readAll(ctx, NotesRoute, keys)
}

// Read returns the bytes of each range, or nil for one that is missing. It is for small ones.
func (c Client) Read(ctx context.Context, ranges []Range) ([][]byte, error) {
	words := make([]string, len(ranges))
	for i, r := range ranges {
		words[i] = r.String()
	}
	return c.readAll(ctx, RangesRoute, words)
}

// Open streams a range.
func (c Client) Open(ctx context.Context, r Range) (io.ReadCloser, error) {
	body, err := c.post(ctx, RangesRoute, []string{r.String()})
	if err != nil {
		return nil, err
	}
	var length int64
	if err = binary.Read(body, binary.LittleEndian, &length); err == nil && length == r.Size {
		return body, nil
	}
	body.Close()
	return nil, errors.Join(ErrMissing, err)
}

func (c Client) readAll(ctx context.Context, route string, words []string) (all [][]byte, _ error) {
	for batch := range slices.Chunk(words, MaxBatch) {
		body, err := c.post(ctx, route, batch)
		if err != nil {
			return nil, err
		}
		answer := bufio.NewReader(body)
		for i := 0; err == nil && i < len(batch); i++ {
			var length int64
			var data []byte
			err = binary.Read(answer, binary.LittleEndian, &length)
			if length >= 0 && length <= MaxNote {
				data = make([]byte, length)
				_, readErr := io.ReadFull(answer, data)
				err = errors.Join(err, readErr)
			}
			all = append(all, data)
		}
		_, _ = answer.ReadByte() // Reaching the end lets the connection be used again.
		body.Close()
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (c Client) post(ctx context.Context, route string, words []string) (io.ReadCloser, error) {
	text := strings.Join(words, "\n")
	return c.call(ctx, http.MethodPost, route, int64(len(text)), func() io.Reader { return strings.NewReader(text) })
}

func (c Client) call(ctx context.Context, method, route string, size int64, body func() io.Reader) (io.ReadCloser, error) {
	return rpc.Retry(ctx, func() (io.ReadCloser, error) {
		request, err := http.NewRequestWithContext(ctx, method, c.URL+route, body())
		if err != nil {
			return nil, err
		}
		request.ContentLength = size
		response, err := c.HTTP.Do(request)
		if err != nil {
			return nil, connect.NewError(connect.CodeUnavailable, err)
		}
		if err = rpc.ResponseError(response); err == nil {
			return response.Body, nil
		}
		response.Body.Close()
		if response.Header.Get(rpc.RetryHeader) != "" {
			err = rpc.Errorf(connect.CodeUnavailable, "%s", rpc.Message(err))
		}
		return nil, err
	})
}
