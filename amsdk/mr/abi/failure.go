package abi

// MaxFailureText is the length to which each text of a [Failure] is cut.
const MaxFailureText = 4 << 10

// A Failure is a guest's account of why it cannot go on.
type Failure struct {
	Message string
	Where   string // the line of the job's source, if known
	Record  int    // how many records of the latest batch the guest had started on
	Key     string // in a stage that reads a shuffle, the encoded key of the current group; empty leaves it to Record
}

// Encode returns f in the form that [ParseFailure] reads.
func (f Failure) Encode() []byte {
	for _, s := range []*string{&f.Message, &f.Where, &f.Key} {
		*s = (*s)[:min(len(*s), MaxFailureText)]
	}
	return encode(f.code)
}

// ParseFailure reads a failure, which may come from anyone.
func ParseFailure(data []byte) (f Failure, err error) {
	err = decode(data, f.code)
	return f, err
}

func (f *Failure) code(c *coder) {
	text(c, "the message", &f.Message, MaxFailureText)
	text(c, "the source line", &f.Where, MaxFailureText)
	text(c, "the key", &f.Key, MaxFailureText)
	number(c, "the record's number", &f.Record, 1<<30)
}
