package abi

// MaxFailureText is the length to which each text of a [Failure] is cut.
const MaxFailureText = 4 << 10

// A Failure is a guest's account of why it cannot go on.
type Failure struct {
	Message string
	Where   string // the line of the job's source, if known
	Record  int    // how many records of the latest batch the guest had started on
	Key     string // in a stage that reads a shuffle, the encoded key of the current group
}

// Encode returns f in the form that [ParseFailure] reads.
func (f Failure) Encode() []byte {
	var e encoder
	for _, s := range []string{f.Message, f.Where, f.Key} {
		e.text(s[:min(len(s), MaxFailureText)])
	}
	e.number(f.Record)
	return e
}

// ParseFailure reads a failure, which may come from anyone.
func ParseFailure(data []byte) (Failure, error) {
	d := decoder{data: data}
	f := Failure{
		Message: d.text("the message", MaxFailureText),
		Where:   d.text("the source line", MaxFailureText),
		Key:     d.text("the key", MaxFailureText),
		Record:  d.number("the record's number", 1<<30),
	}
	return f, d.end()
}
