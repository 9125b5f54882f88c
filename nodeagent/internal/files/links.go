package files

import (
	"fmt"
	"path"
	"strings"
	"syscall"
)

// maxLinks is Linux's bound on the links in one path.
const maxLinks = 40

// lastLink says what becomes of a link that is a path's last element.
type lastLink bool

const (
	follow lastLink = true
	keep   lastLink = false
)

// followLinks returns the place that p's links lead to, which may be under another of
// the entries. It only proposes a path: whatever is done there is again confined
// to that path's entry, so a link that changes meanwhile gains nothing.
func (p place) followLinks(entries entries, last lastLink) (place, error) {
	if p.entry == "/" || p.entry == p.path {
		return p, nil
	}
	escape := refusal(fmt.Sprintf("a link on this path leads out of %q, to a path that is not granted", p.entry))
	at, rest := p, strings.Split(p.path[len(p.entry)+1:], "/")
	at.path = p.entry
	for links := 0; len(rest) > 0; {
		name := rest[0]
		if name == ".." && !at.belowEntry() {
			return p, escape // The entry may be a link, so its parent is not known.
		}
		parent := at.path
		at, rest = entries.place(path.Join(parent, name), p.private), rest[1:]
		if len(rest) == 0 && last == keep {
			break
		}
		target := at.readLink()
		if target == "" {
			continue
		}
		links++
		if links > maxLinks {
			return p, syscall.ELOOP
		}
		if path.IsAbs(target) {
			parent = "/"
		}
		at, rest = entries.place(parent, p.private), append(strings.Split(target, "/"), rest...)
	}
	if at.entry == "" {
		return p, escape
	}
	return at, p.private.check(at.path)
}

func (p place) belowEntry() bool { return p.entry != "" && p.entry != p.path }

// readLink returns nothing unless the place is a link below an entry.
func (p place) readLink() (target string) {
	if p.belowEntry() {
		_ = p.resolve(func(t tree, name string) (err error) { // The operation itself meets any failure again.
			target, err = t.Readlink(name)
			return err
		})
	}
	return target
}
