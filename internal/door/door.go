// Package door is the one way out of a container, from both sides. It knows
// nothing of tokens, grants or the cluster: the agent decides what a caller may do.
//
// A container inherits one end of a unix datagram socket pair. To get a connection
// it sends a knock: one byte that names the kind of connection. The agent answers with
// the same byte and one end of a new stream socket pair, or with the byte alone when the
// container has too many connections. Descriptors only travel from agent to container.
//
// The datagram pair outlives the agent, since the container's init holds the
// agent's end too. After a restart the container simply knocks again.
package door

const (
	// Env is the variable that holds the door's descriptor number.
	Env = "BOBBIN_DOOR"
	// CallerHeader carries the calling container's id to a master. The agent sets it.
	CallerHeader = "Bobbin-Caller"
	// MaxConnections bounds the connections that one container has knocked for and keeps open.
	MaxConnections = 256
)

// The hosts that a gateway connection reaches.
const (
	ManagerHost = "rm"
	MasterHost  = "master" // of the container's own application
	NodeSuffix  = ".node"  // after a node's name
)

// The low bits of a knock name the kind of connection. In the other bits the
// container numbers its knocks, so that it can drop a late answer to an earlier one.
const (
	// kindGateway carries HTTP/1.1 from the container to the agent.
	kindGateway = iota + 1
	// kindListen carries connections inward, each as one byte with a descriptor,
	// once the container has sent a byte to show that it listens.
	kindListen
	// kindFiles carries the requests and answers of wire.go.
	kindFiles

	kindMask = 0b11
)
