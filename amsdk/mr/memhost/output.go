package memhost

import (
	"fmt"
	"path"
	"strings"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/format"
	parquet "github.com/bobbin-run/bobbin/amsdk/mr/parquet/writer"
)

const rowGroupBytes = 32 << 20

// outputs has what the job has written, by the outputs' names.
type outputs map[string]*output

type output struct {
	text  *strings.Builder            // all its parts, if they are text and in no folders
	files map[string]*strings.Builder // or else each, by its path below the job's output
	parts int
}

// openFile opens an output of files. It needs a survey if [format.NeedsSurvey] says so.
func (r *run) openFile(o abi.Output, survey []byte) (sink, error) {
	to := r.outputs[o.Sink.Output]
	if to == nil {
		to = &output{files: map[string]*strings.Builder{}}
		r.outputs[o.Sink.Output] = to
	}
	name := fmt.Sprintf("part-%05d", to.parts)
	to.parts++
	switch {
	case len(o.Sink.Folders) > 0:
		router, err := format.NewRouter(o)
		open := func(folder string) (sink, error) { return to.create(router.Files(), path.Join(folder, name), survey) }
		return &folderSink{router: router, open: open}, err
	case o.Sink.Format == abi.Parquet:
		return to.create(o, name, survey)
	case to.text == nil:
		to.text = &strings.Builder{}
	default:
		o.Sink.Header = false // the parts are shown as one
	}
	return format.NewWriter(to.text, abi.Stage{}.Writing(o))
}

func (to *output) create(o abi.Output, name string, survey []byte) (sink, error) {
	name, contents := path.Join(o.Sink.Output, name), &strings.Builder{}
	if o.Sink.Format != abi.Parquet {
		to.files[name] = contents
		return format.NewWriter(contents, abi.Stage{}.Writing(o))
	}
	to.files[name+parquet.Extension] = contents
	writer, err := parquet.New(o, parquet.Options{Survey: survey, Memory: rowGroupBytes})
	if err != nil {
		return nil, err
	}
	writer.Start(contents)
	return writer, nil
}

// A folderSink holds the records of a partitioned output, and writes their files at the end.
type folderSink struct {
	router  *format.Router
	open    func(folder string) (sink, error)
	batches [][]byte // by the folders' numbers
}

func (f *folderSink) Add(batch []byte) error {
	return f.router.Route(batch, func(folder int, record []byte) error {
		if folder == len(f.batches) {
			f.batches = append(f.batches, nil)
		}
		f.batches[folder] = append(f.batches[folder], record...)
		return nil
	})
}

func (f *folderSink) Flush() error {
	for folder, batch := range f.batches {
		file, err := f.open(f.router.Path(folder))
		if err != nil {
			return err
		}
		if err := file.Add(batch); err != nil {
			return err
		}
		if err := file.Flush(); err != nil {
			return err
		}
	}
	return nil
}

func (o outputs) report(result *Result) {
	for name, output := range o {
		for path, contents := range output.files {
			if result.Files == nil {
				result.Files = Files{}
			}
			result.Files[path] = contents.String()
		}
		switch {
		case output.text == nil:
		case name == "":
			result.Output = output.text.String()
		default:
			result.NamedOutputs[name] = output.text.String()
		}
	}
}
