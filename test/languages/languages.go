// Package languages holds the conformance jobs: the same jobs in every SDK, which must write
// the same files on every transport and engine.
package languages
