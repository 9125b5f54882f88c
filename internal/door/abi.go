package door

// A wasm guest cannot hold a socket, so its host holds the door and the guest
// uses it through two imported functions:
//
//	submit(ticket, op, stream, data, size i32)
//	await(buffer, size, milliseconds i32) i32
//
// Submit starts an operation and returns at once. Await writes the completion of
// one into the buffer and returns its size, or 0 if none came in time.

// HostModule is where a guest imports them from. Its name holds the version.
const HostModule = "bobbin_door_1"

// The operations, and the result of each when it succeeds.
const (
	OpDial   = iota + 1 // a new gateway stream
	OpAccept            // the next stream that the agent makes to the container
	OpRead              // 0, followed by up to MaxTransfer bytes; by none at the stream's end
	OpWrite             // 0, once all the data is written
	OpClose             // 0
)

const (
	// CompletionHeader is the size of a completion's ticket and result, both 32 bits
	// and little-endian. A result of -1 is a failure, and is followed by its text.
	CompletionHeader = 8
	// MaxTransfer bounds the data of a write, and what follows a completion's header.
	MaxTransfer = 32 << 10
)
