package mrtest

import (
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/format"
)

// outputs has what the job has written, by the outputs' names.
type outputs map[string]*strings.Builder

// openFile opens an output of files. It needs a survey if [format.NeedsSurvey] says so.
func (r *run) openFile(o abi.Output, _ []byte) (sink, error) {
	if r.outputs[o.Sink.Output] == nil {
		r.outputs[o.Sink.Output] = &strings.Builder{}
	} else {
		o.Sink.Header = false // the parts are shown as one
	}
	return format.NewWriter(r.outputs[o.Sink.Output], abi.Stage{}.Writing(o))
}

func (o outputs) report(result *Result) {
	for name, text := range o {
		if name == "" {
			result.Output = text.String()
		} else {
			result.NamedOutputs[name] = text.String()
		}
	}
}
