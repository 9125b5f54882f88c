package runcmd

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/mapreduce/job"
)

// hadoopOptions names the flag that each of Hadoop Streaming's options stands for.
var hadoopOptions = map[string]string{
	"-input": "input", "-output": "output", "-mapper": "mapper", "-combiner": "combiner", "-reducer": "reducer",
	"-file": "file", "-files": "file", "-archives": "archive", "-cmdenv": "env", "-numReduceTasks": "reducers",
	"-jobconf": "define", "-partitioner": "partitioner", "-inputformat": "inputformat", "-outputformat": "outputformat",
	"-verbose": "verbose", "-help": "help", "-info": "help",
}

// Respell rewrites Hadoop's options in a command line of "bobbin stream".
func Respell(root *cobra.Command, args []string) (out []string) {
	cmd, _, err := root.Find(args)
	if err != nil || cmd.Name() != "stream" {
		return args
	}
	takesValue := func(name string) bool {
		flag := cmd.Flag(name)
		return flag != nil && flag.NoOptDefVal == ""
	}
	for i := 0; i < len(args); i++ {
		option, last := args[i], i+1 == len(args)
		switch name, known := hadoopOptions[option]; {
		case known && (last || !takesValue(name)):
			out = append(out, "--"+name)
		case known:
			// As in Hadoop, some take all the words up to the next option, such as those of a shell's glob.
			for more := true; more; {
				i++
				for _, value := range hadoopValues(option, args[i]) {
					out = append(out, "--"+name+"="+value)
				}
				more = (name == "input" || name == "file") && i+1 < len(args) && !strings.HasPrefix(args[i+1], "-")
			}
		case !last && (option == "-D" || takesValue(strings.TrimPrefix(option, "--"))):
			out = append(out, option, args[i+1])
			i++
		case len(option) > 2 && option[0] == '-' && option[1] != '-' && option[1] != 'D':
			out = append(out, "-"+option) // so that an unknown one is refused by its name, and not by its first letter
		default:
			out = append(out, option)
		}
	}
	return out
}

// hadoopValues takes apart a list of paths, each with perhaps a #NAME for its copy.
func hadoopValues(option, value string) []string {
	if !slices.Contains([]string{"-input", "-output", "-file", "-files", "-archives"}, option) {
		return []string{value}
	}
	paths := []string{value}
	if _, err := os.Lstat(value); err == nil {
		return paths
	} else if option != "-output" && !strings.Contains(value, "{") {
		paths = strings.Split(value, ",")
	}
	for i, path := range paths {
		if rest, ok := strings.CutPrefix(path, "file:/"); ok {
			path = "/" + strings.TrimLeft(rest, "/")
		}
		paths[i] = path
		if option == "-files" || option == "-archives" {
			paths[i] = strings.Replace(path, "#", ":", 1)
		}
	}
	return paths
}

// hadoopFlags are the options that have no spelling but Hadoop's.
type hadoopFlags struct {
	defines                                []string
	partitioner, inputFormat, outputFormat string
}

func (f *hadoopFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVarP(&f.defines, "define", "D", nil, "one of Hadoop's settings, as `NAME=VALUE`; may be repeated")
	flags.StringVar(&f.partitioner, "partitioner", "",
		"`class` that shares out keys: HashPartitioner, the default, or KeyFieldBasedPartitioner")
	flags.StringVar(&f.inputFormat, "inputformat", "", "")
	flags.StringVar(&f.outputFormat, "outputformat", "", "")
	flags.Bool("verbose", false, "")
	for _, name := range []string{"inputformat", "outputformat", "verbose"} { // accepted for Hadoop's sake
		flags.Lookup(name).Hidden = true
	}
}

// settings are the -D values that have not been used yet.
type settings struct {
	values map[string]string
	err    error
}

// take uses a setting, which has a name and perhaps older ones.
func (s *settings) take(use func(value string) error, names ...string) {
	for _, name := range slices.Backward(names) {
		if value, ok := s.values[name]; ok {
			if err := use(value); err != nil && s.err == nil {
				s.err = fmt.Errorf("-D %s=%.80s: %w", name, value, err)
			}
			delete(s.values, name)
		}
	}
}

func setText(to *string) func(string) error {
	return func(value string) error {
		*to = value
		return nil
	}
}

func setNumber(to *int) func(string) error {
	return func(value string) (err error) {
		if *to, err = strconv.Atoi(strings.TrimSpace(value)); err != nil || *to < 0 {
			return errors.New("give a whole number, 0 or more")
		}
		return nil
	}
}

func setBool(to *bool) func(string) error {
	return func(value string) (err error) {
		if *to, err = strconv.ParseBool(strings.TrimSpace(value)); err != nil {
			return errors.New("give true or false")
		}
		return nil
	}
}

// apply carries the settings into the stream and the other flags, and returns
// them all as variables, which is how Hadoop shows them to programs.
func (f *hadoopFlags) apply(inv *invocation, flags *pflag.FlagSet, stream *job.Stream) (variables []string, _ error) {
	s := &settings{values: map[string]string{}}
	for _, define := range f.defines {
		name, value, ok := strings.Cut(define, "=")
		if !ok || name == "" {
			return nil, fmt.Errorf("-D %.80q must be NAME=VALUE", define)
		}
		s.values[name], variables = value, append(variables, variableName(name)+"="+value)
	}
	s.takeFlags(flags)
	err := cmp.Or(s.takeInput(stream, f.inputFormat), s.takeKeys(stream, f.partitioner), s.takeCompression(flags))
	_, output := javaClass("-outputformat", f.outputFormat, "TextOutputFormat")
	if err := cmp.Or(err, s.err, output); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(s.values)) {
		inv.Console.Note("-D %s has no effect on this job. Its programs find it in the variable %s.", name, variableName(name))
	}
	return variables, nil
}

func variableName(setting string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, setting)
}

// javaClass returns the last part of a class's name, which must be among the known ones. The first is the default.
func javaClass(option, name string, known ...string) (string, error) {
	class := name[strings.LastIndexByte(name, '.')+1:]
	unknown := name != "" && !slices.Contains(known, class)
	foreign := strings.Contains(name, ".") && !strings.HasPrefix(name, "org.apache.hadoop.")
	if unknown || foreign {
		return "", fmt.Errorf("%s %.200s is Java code, which does not run here: Bobbin does the work of Hadoop's %s",
			option, name, strings.Join(known, ", "))
	}
	return cmp.Or(class, known[0]), nil
}

// takeFlags uses the settings that have a flag, unless that was given too.
func (s *settings) takeFlags(flags *pflag.FlagSet) {
	as := func(flag, unit string) func(string) error {
		given := flags.Changed(flag)
		return func(value string) error {
			if given {
				return nil
			}
			if flag == "task-timeout" && value == "0" {
				return flags.Set(flag, "8760h") // Hadoop's "never"
			}
			return flags.Set(flag, strings.TrimSpace(value)+unit)
		}
	}
	s.take(as("reducers", ""), "mapreduce.job.reduces", "mapred.reduce.tasks")
	s.take(as("name", ""), "mapreduce.job.name", "mapred.job.name")
	s.take(as("queue", ""), "mapreduce.job.queuename", "mapred.job.queue.name")
	s.take(as("task-timeout", "ms"), "mapreduce.task.timeout", "mapred.task.timeout")
	s.take(as("split-size", "B"), "mapreduce.input.fileinputformat.split.maxsize", "mapred.max.split.size")

	// One worker runs both kinds of task, so the larger figure counts.
	larger := func(use func(string) error, least int, names ...string) {
		most := 0
		s.take(func(value string) error {
			var n int
			if err := setNumber(&n)(value); err != nil {
				return err
			}
			most = max(most, n, least)
			return use(strconv.Itoa(most))
		}, names...)
	}
	larger(as("memory", "MiB"), int(job.MinMemory/resource.MiB), "mapreduce.map.memory.mb", "mapreduce.reduce.memory.mb")
	larger(as("max-attempts", ""), 1,
		"mapreduce.map.maxattempts", "mapreduce.reduce.maxattempts", "mapred.map.max.attempts", "mapred.reduce.max.attempts")
}

func (s *settings) takeInput(stream *job.Stream, format string) error {
	class, err := javaClass("-inputformat", format, "TextInputFormat", "KeyValueTextInputFormat", "CombineTextInputFormat")
	if class == "KeyValueTextInputFormat" {
		var separator string
		s.take(setText(&separator), "mapreduce.input.keyvaluelinerecordreader.key.value.separator", "key.value.separator.in.input.line")
		s.take(setText(&stream.MapInputSeparator), "stream.map.input.field.separator")
		stream.InputKeySeparator = cmp.Or(separator, "\t")
	}
	return err
}

func (s *settings) takeKeys(stream *job.Stream, partitioner string) error {
	s.take(setText(&stream.MapOutput.Separator), "stream.map.output.field.separator")
	s.take(setNumber(&stream.MapOutput.Fields), "stream.num.map.output.key.fields")
	s.take(setText(&stream.ReduceInputSeparator), "stream.reduce.input.field.separator")
	s.take(setText(&stream.ReduceOutput.Separator), "stream.reduce.output.field.separator")
	s.take(setNumber(&stream.ReduceOutput.Fields), "stream.num.reduce.output.key.fields")
	s.take(setText(&stream.OutputSeparator), "mapreduce.output.textoutputformat.separator", "mapred.textoutputformat.separator")
	s.take(setText(&stream.FieldSeparator), "mapreduce.map.output.key.field.separator", "map.output.key.field.separator")
	failure := true
	s.take(setBool(&failure), "stream.non.zero.exit.is.failure")
	stream.IgnoreStatus = !failure
	s.take(setBool(&stream.ZeroBytes), "bobbin.input.zero.bytes")

	// Options count only with their class, as in Hadoop. Without it they are left over, and reported.
	var comparator string
	s.take(setText(&comparator), "mapreduce.job.output.key.comparator.class", "mapred.output.key.comparator.class")
	if _, err := javaClass("the comparator", comparator, "KeyFieldBasedComparator"); err != nil {
		return err
	} else if comparator != "" {
		s.take(setText(&stream.Order), "mapreduce.partition.keycomparator.options", "mapred.text.key.comparator.options")
	}
	if partitioner == "" {
		s.take(setText(&partitioner), "mapreduce.job.partitioner.class", "mapred.partitioner.class")
	}
	class, err := javaClass("-partitioner", partitioner, "HashPartitioner", "KeyFieldBasedPartitioner")
	if class == "KeyFieldBasedPartitioner" {
		fields := 0
		s.take(setText(&stream.Partition), "mapreduce.partition.keypartitioner.options", "mapred.text.key.partitioner.options")
		s.take(setNumber(&fields), "num.key.fields.for.partition")
		if fields > 0 || stream.Partition == "" {
			stream.Partition = fmt.Sprint("-k1,", fields)
		}
	}
	return err
}

func (s *settings) takeCompression(flags *pflag.FlagSet) error {
	var compress bool
	var codec string
	s.take(setBool(&compress), "mapreduce.output.fileoutputformat.compress", "mapred.output.compress")
	if !compress || flags.Changed("compress") {
		return nil
	}
	s.take(setText(&codec), "mapreduce.output.fileoutputformat.compress.codec", "mapred.output.compression.codec")
	class, err := javaClass("the codec", codec, "GzipCodec", "ZStandardCodec")
	if err != nil {
		return err
	}
	return flags.Set("compress", map[string]string{"GzipCodec": "gzip", "ZStandardCodec": "zstd"}[class])
}
