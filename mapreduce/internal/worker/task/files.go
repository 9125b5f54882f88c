package task

import (
	"fmt"
	"path"

	"github.com/bobbin-run/bobbin/amsdk/mr/abi"
	"github.com/bobbin-run/bobbin/amsdk/mr/format"
	"github.com/bobbin-run/bobbin/mapreduce/internal/data/output"
	mapreducev1 "github.com/bobbin-run/bobbin/proto/bobbin/mapreduce/v1"
)

type fileSink struct {
	*format.Writer
	file *output.File
}

func (s *session) openFile(o abi.Output, part int32, _ []byte) (sink, error) {
	name := path.Join(o.Sink.Output, fmt.Sprintf("part-%05d", part))
	file, err := output.Create(s.runner.Output, s.task.Destination, name, s.runner.Compression)
	if err != nil {
		return nil, err
	}
	writer, err := format.NewWriter(file, s.stage.Writing(o))
	if err != nil {
		file.Abandon()
		return nil, err
	}
	return fileSink{writer, file}, nil
}

func (f fileSink) finish(result *mapreducev1.Result) error {
	if err := f.Flush(); err != nil {
		return err
	}
	err := f.file.Keep()
	c := result.Counters
	c.RecordsEmitted += f.Records
	c.RecordsWritten += f.Records
	c.BytesWritten += f.file.Size()
	return err
}

func (f fileSink) abandon() { f.file.Abandon() }
