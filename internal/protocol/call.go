package protocol

import (
	"net/textproto"
	"strings"
)

// HeaderLines returns HTTP headers in the form that a Call and a Reply carry.
func HeaderLines(header map[string][]string) (lines []string) {
	for name, values := range header {
		for _, value := range values {
			lines = append(lines, strings.ToValidUTF8(name+": "+value, ""))
		}
	}
	return lines
}

// ParseHeaderLines is the reverse of [HeaderLines].
func ParseHeaderLines(lines []string) map[string][]string {
	header := textproto.MIMEHeader{}
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ": ")
		header.Add(name, value)
	}
	return header
}
