package resource

// Footprint is the disk that a file, folder or link of the given size counts for.
func Footprint(size int64) Bytes {
	const block = 4 * KiB
	return max(Bytes(size)+block-1, block) / block * block
}
