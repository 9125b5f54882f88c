package decode

import (
	"encoding/binary"
	"errors"

	"github.com/parquet-go/parquet-go/encoding/thrift"
)

// Footers and page headers are in Thrift's compact protocol. The library's decoder recurses as deeply as
// its input says, and makes a large struct of a few bytes. So the functions here find where values end,
// and the library is given one small struct at a time.

const maxThriftDepth = 32

var (
	errShort  = errors.New("it ends too early")
	errThrift = errors.New("it is not in Parquet's encoding")
)

// cutValue returns what follows a value that is not a field of type bool.
func cutValue(data []byte, kind thrift.Type, depth int) (rest []byte, err error) {
	var size uint64
	switch kind {
	case thrift.TRUE, thrift.FALSE, thrift.I8:
		size = 1
	case thrift.I16, thrift.I32, thrift.I64:
		_, data, err = cutVarint(data)
	case thrift.DOUBLE:
		size = 8
	case thrift.BINARY:
		size, data, err = cutVarint(data)
	case thrift.STRUCT:
		return cutStruct(data, depth+1, nil)
	case thrift.LIST, thrift.SET:
		l, err := openList(data, depth+1)
		for err == nil && l.count > 0 {
			_, err = l.next()
		}
		return l.data, err
	default:
		return nil, errThrift
	}
	if size > uint64(len(data)) {
		return nil, errShort
	}
	return data[size:], err
}

func cutVarint(data []byte) (value uint64, rest []byte, _ error) {
	value, size := binary.Uvarint(data)
	switch {
	case size == 0:
		return 0, nil, errShort
	case size < 0:
		return 0, nil, errThrift
	}
	return value, data[size:], nil
}

func unzigzag(n uint64) int64 { return int64(n>>1) ^ -int64(n&1) }

// cutStruct returns what follows a struct. It shows visit each field, unless that is nil.
func cutStruct(data []byte, depth int, visit func(id int64, kind thrift.Type, value []byte)) (rest []byte, err error) {
	if depth > maxThriftDepth {
		return nil, errThrift
	}
	for id := int64(0); len(data) > 0; data = rest {
		if data[0] == 0 {
			return data[1:], nil
		}
		step, kind := int64(data[0]>>4), thrift.Type(data[0]&15)
		id, data = id+step, data[1:]
		if step == 0 {
			var whole uint64
			if whole, data, err = cutVarint(data); err != nil {
				return nil, err
			}
			id = unzigzag(whole)
		}
		rest = data
		if kind != thrift.TRUE && kind != thrift.FALSE {
			if rest, err = cutValue(data, kind, depth); err != nil {
				return nil, err
			}
		}
		if visit != nil {
			visit(id, kind, data[:len(data)-len(rest)])
		}
	}
	return nil, errShort
}

// A list has the elements of a Thrift list that are not taken yet.
type list struct {
	count int
	kind  thrift.Type
	data  []byte
	depth int
}

func openList(data []byte, depth int) (l list, err error) {
	switch {
	case len(data) == 0:
		return list{}, errShort
	case depth > maxThriftDepth:
		return list{}, errThrift
	}
	count, kind, data := uint64(data[0]>>4), thrift.Type(data[0]&15), data[1:]
	if count == 15 {
		count, data, err = cutVarint(data)
	}
	if count > uint64(len(data)) {
		return list{}, errShort
	}
	return list{int(count), kind, data, depth}, err
}

func (l *list) next() (element []byte, _ error) {
	rest, err := cutValue(l.data, l.kind, l.depth)
	element = l.data[:len(l.data)-len(rest)]
	l.count, l.data = l.count-1, rest
	return element, err
}

// decodeNext takes a struct off l.
func (l *list) decodeNext(into any) error {
	element, err := l.next()
	if err != nil || l.kind != thrift.STRUCT {
		return errThrift
	}
	return decodeStruct(element, into)
}

// decodeStruct fills a struct that has no lists. Its strings share the memory of data.
func decodeStruct(data []byte, into any) error {
	var protocol thrift.CompactProtocol
	if thrift.NewDecoder(protocol.NewReaderFromBytes(data)).Decode(into) != nil {
		return errThrift
	}
	return nil
}
