package extsort

import "golang.org/x/sys/unix"

// preferHugePages spares a large table most of its TLB misses. Both ends keep
// small pages, so that a small task touches little memory.
func preferHugePages(memory []byte) {
	const end = 1 << 20
	if len(memory) > 4*end {
		_ = unix.Madvise(memory[end:len(memory)&^(end-1)-end], unix.MADV_HUGEPAGE) // only a hint
	}
}
