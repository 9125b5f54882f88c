// Package transport takes a guest's calls to an [abi.Host], whether they come as the imports of
// a wasm module or over the pipes of a process. It believes nothing that a guest says.
package transport

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/engine/rows"
)

// Calls is the state of one run. A method that ends the guest panics with an error.
type Calls struct {
	Host abi.Host
	Rows rows.Batch // that were last received

	layouts []*rows.Layout
	records []byte // made from the rows that were last sent
}

// A RowReader is a host that may be able to give its input as rows, without making records first.
type RowReader interface {
	// ReadRows is [abi.Host.Read] for rows. It reports false if the input must be read as records.
	ReadRows(*rows.Batch, *rows.Layout) bool
}

var (
	errFailed   = errors.New("it reported a failure")
	errNoLayout = errors.New("it named a layout that it has not declared")
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](result T, err error) T {
	check(err)
	return result
}

// Fail hands the host a failure, and does not return.
func (c *Calls) Fail(failure []byte) {
	c.Host.Fail(failure)
	panic(errFailed)
}

// Receive returns the next batch of a table, or of the input for the port [abi.None].
func (c *Calls) Receive(port int) []byte {
	if port == abi.None {
		return c.Host.Read()
	}
	return c.Host.Receive(port)
}

// Declare takes an encoded [abi.Layout], and returns its number.
func (c *Calls) Declare(encoded []byte) int {
	if len(c.layouts) == abi.MaxLayouts {
		panic(fmt.Errorf("it declared more than %d layouts", abi.MaxLayouts))
	}
	c.layouts = append(c.layouts, must(rows.Parse(encoded)))
	return len(c.layouts) - 1
}

func (c *Calls) layout(number int) *rows.Layout {
	if number < 0 || number >= len(c.layouts) {
		panic(errNoLayout)
	}
	return c.layouts[number]
}

// SendRows is [abi.Host.Send] for rows.
func (c *Calls) SendRows(port, layout int, data []byte) {
	c.records = must(c.layout(layout).AppendRecords(c.records[:0], data))
	c.Host.Send(port, c.records)
}

// ReceiveRows fills c.Rows. It returns how many there are, and the sizes of their texts and of their encoded fields.
func (c *Calls) ReceiveRows(port, layout int) (count int, sizes [8]byte) {
	reader, canRead := c.Host.(RowReader)
	isRead := canRead && port == abi.None && reader.ReadRows(&c.Rows, c.layout(layout))
	if !isRead {
		check(c.Rows.Convert(c.layout(layout), c.Receive(port)))
	}
	binary.LittleEndian.PutUint32(sizes[:], uint32(len(c.Rows.Texts)))
	binary.LittleEndian.PutUint32(sizes[4:], uint32(len(c.Rows.Encoded)))
	return c.Rows.Count, sizes
}
