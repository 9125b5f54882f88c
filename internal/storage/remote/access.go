package remote

// Access is what a container may do at and below a URL. Each level includes those before it.
type Access int

// The levels of access.
const (
	Read   Access = iota
	Upload        // send parts to S3, which stay invisible until someone with Write completes them
	Write
)

// A Need is the access that a request takes.
type Need struct {
	Path   string // on the request's host
	Access Access
}
