package yarnimport

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxNesting = 64

type element struct {
	name, text string
	line       int
	attributes map[string]string
	children   []*element
}

// child returns the last child of that name, or nil.
func (e *element) child(name string) *element {
	var found *element
	for _, c := range e.children {
		if c.name == name {
			found = c
		}
	}
	return found
}

// parse returns the top element of a document.
func parse(data []byte) (*element, error) {
	// A byte order mark decides the encoding, and otherwise the declaration does.
	decoded, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), data)
	if err != nil {
		return nil, err
	}
	decoder := xml.NewDecoder(bytes.NewReader(decoded))
	decoder.CharsetReader = func(charset string, input io.Reader) (io.Reader, error) {
		if !bytes.Equal(decoded, data) || strings.HasPrefix(strings.ToLower(charset), "utf-16") {
			return input, nil
		}
		named, err := htmlindex.Get(charset)
		if err != nil {
			return nil, errors.New("the encoding is unknown; save the file as UTF-8")
		}
		return named.NewDecoder().Reader(input), nil
	}
	document := &element{}
	open, texts := []*element{document}, [][]byte{nil}
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		line, _ := decoder.InputPos()
		last := len(open) - 1
		switch token := token.(type) {
		case xml.StartElement:
			if last == maxNesting {
				return nil, fmt.Errorf("line %d: elements nest more than %d deep", line, maxNesting)
			}
			e := &element{name: token.Name.Local, line: line, attributes: map[string]string{}}
			for _, a := range token.Attr {
				e.attributes[a.Name.Local] = strings.TrimSpace(a.Value)
			}
			open[last].children = append(open[last].children, e)
			open, texts = append(open, e), append(texts, nil)
		case xml.EndElement:
			open[last].text = string(texts[last])
			open, texts = open[:last], texts[:last]
		case xml.CharData:
			texts[last] = append(texts[last], token...)
		}
	}
	if len(document.children) != 1 {
		return nil, errors.New("it is not an XML document with one top element; " +
			"give a capacity-scheduler.xml or a fair-scheduler.xml")
	}
	return document.children[0], nil
}
