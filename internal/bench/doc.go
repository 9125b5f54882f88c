// Package bench measures whole commands on real text: the dictionary in Debian's
// dict-gcide package. It is behind the build tag "bench":
//
//	go test -tags bench -bench . -benchtime 5x ./internal/bench
//
// A benchmark fails if it misses its target, so run them on an idle machine.
package bench
