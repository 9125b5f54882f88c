package runcmd

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/frameworks/appspec"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/upload"
	"github.com/bobbin-run/bobbin/mapreduce/job"
)

// streamFlags are the flags of "bobbin stream".
type streamFlags struct {
	jobFlags
	hadoopFlags
	programs      programFlags
	env, archives []string
}

func newStreamCommand(inv *invocation) *cobra.Command {
	var submit submitFlags
	flags := streamFlags{programs: programFlags{}}
	cmd := &cobra.Command{
		Use:   "stream --mapper CMD --reducer CMD --input PATH --output DIR",
		Short: "Run programs that read and print lines as a MapReduce job",
		Long: `Run programs as a MapReduce job, as Hadoop Streaming does. Each reads lines on standard
input and prints lines. A line's key ends at its first tab, and a reducer gets its lines
sorted by key.

A CMD whose first word ends in .wasm is a WASI module on this machine. Any other is a shell
command line, whose programs are found on the nodes or brought with --file. Without --mapper
or --reducer, lines pass unchanged. With --reducers 0 there is no sorting and no reducer.
The reducer "aggregate" is Hadoop's: it totals keys such as LongValueSum:NAME.

Hadoop's spellings work too: -input, -output, -mapper, -reducer, -combiner, -file, -files,
-archives, -cmdenv, -numReduceTasks, -partitioner and -D.`,
		Example: `  bobbin stream --mapper 'tr -s " " "\n"' --reducer 'uniq -c' --input books --output counts
  bobbin stream --mapper words.wasm --reducer sum.wasm --combiner sum.wasm --input books --output counts
  bobbin stream -D mapreduce.job.reduces=4 -files map.py,sum.py -mapper map.py -reducer sum.py -input logs -output hits`,
		Args: command.Arity(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := flags.complete(inv, cmd); err != nil {
				return err
			}
			if err := submit.check(inv); err != nil {
				return err
			}
			modules, err := flags.findModules()
			if err != nil {
				return err
			}
			code := slices.Collect(maps.Values(modules))
			for _, entry := range flags.archives {
				code = append(code, appspec.ParseFile("", entry).Source)
			}
			uploadCode := func(ctx context.Context, c *client.Client) (string, error) {
				name := fmt.Sprintf("%.60s", cmp.Or(*flags.programs[job.Mapper], *flags.programs[job.Reducer], "sort"))
				return strings.Join(strings.Fields(name), " "), flags.uploadPrograms(ctx, c, modules)
			}
			return flags.withPaths(inv, code, func() error {
				return inv.submit(cmd.Context(), submit, flags.work(inv, submit, uploadCode))
			})
		},
	}
	flags.programs.register(cmd, "`command` that is the %s")
	flags.Register(cmd.Flags())
	flags.registerLocal(cmd)
	cmd.Flag("reducers").Usage = "number of reduce tasks, and so of output files; 0 for none (default 1)"
	cmd.Flags().StringArrayVar(&flags.archives, "archive", nil,
		"unpack a zip, tar or tar.gz into every task's working directory, as `SRC[:DEST]`; may be repeated")
	cmd.Flags().StringArrayVar(&flags.env, "env", nil, "`NAME=VALUE` for the programs' environment; may be repeated")
	flags.register(cmd)
	submit.register(cmd)
	return cmd
}

// complete makes a valid spec of the flags, but for the digests of its modules.
func (f *streamFlags) complete(inv *invocation, cmd *cobra.Command) error {
	stream := job.NewStream()
	variables, err := f.apply(inv, cmd.Flags(), stream)
	if err != nil {
		return command.UsageError{Err: err}
	}
	for _, entry := range f.env {
		if name, _, ok := strings.Cut(entry, "="); !ok || name == "" {
			return command.Usagef("--env %.80q must be NAME=VALUE", entry)
		}
	}
	f.Params = append(variables, f.env...)
	if err := f.checkBrought(); err != nil {
		return err
	}

	reducers := cmd.Flag("reducers")
	stream.MapOnly = *f.programs[job.Reducer] == noReducer || reducers.Changed && f.Spec.Reducers == 0
	f.Spec.Reducers, reducers.Changed = cmp.Or(f.Spec.Reducers, job.DefaultStreamReducers), false
	stream.Aggregate = isAggregate(*f.programs[job.Reducer]) && !stream.MapOnly
	for _, role := range job.Roles {
		line := *f.programs[role]
		switch program, ok, err := parseProgram(line, f.files); {
		case stream.MapOnly && role != job.Mapper && (ok || isAggregate(line)):
			inv.Console.Note("The job has no reduce tasks, so its %s does not run.", role)
		case stream.Aggregate && role == job.Combiner && line != "":
			inv.Console.Note("The reducer aggregate also combines, so the job's combiner does not run.")
		case stream.Aggregate && role == job.Reducer:
		case err != nil:
			return command.Usagef("--%s: %w", role, err)
		case line == "" && cmd.Flag(string(role)).Changed:
			return command.Usagef("--%s is empty: leave it out to pass lines on unchanged", role)
		case ok:
			stream.Programs[role] = program
		}
	}
	f.Spec.Stream = stream
	return f.jobFlags.complete()
}

// checkBrought refuses what --file and --archive cannot bring.
func (f *streamFlags) checkBrought() error {
	for _, entry := range slices.Concat(f.files, f.archives) {
		if storage.IsURL(entry) {
			return command.Usagef("%.200s is a URL: --file and --archive take files on this machine, so fetch it first", entry)
		}
	}
	for _, entry := range f.archives {
		if err := appspec.ParseFile("", entry).Validate(); err != nil {
			return command.Usagef("--archive %s: %v", entry, err)
		}
	}
	return nil
}

// findModules returns the path of each wasm program.
func (f *streamFlags) findModules() (map[job.Role]string, error) {
	var files []upload.File
	for _, entry := range f.files {
		files = append(files, appspec.ParseFile("", entry))
	}
	modules := map[job.Role]string{}
	for role, p := range f.Spec.Stream.Programs {
		if p.Shell == "" {
			modules[role] = upload.FindModule(p.Argv[0], files)
			if _, err := os.Stat(modules[role]); err != nil {
				return nil, fmt.Errorf("the %s %s: %w", role, modules[role], command.Cause(err))
			}
		}
	}
	return modules, nil
}

func (f *streamFlags) uploadPrograms(ctx context.Context, c *client.Client, modules map[job.Role]string) error {
	programs := f.Spec.Stream.Programs
	for role, path := range modules {
		digest, err := upload.Regular(ctx, c, path)
		if err == nil {
			f.Spec.Engine, err = upload.EngineFor(path, f.Spec.Engine)
		}
		if err != nil {
			return fmt.Errorf("the %s %s: %w", role, path, command.Cause(err))
		}
		programs[role] = job.Program{Argv: programs[role].Argv, Digest: digest}
	}
	for _, entry := range f.archives {
		archive, err := appspec.ParseFile("", entry).UploadArchive(ctx, c)
		if err != nil {
			return fmt.Errorf("--archive %s: %w", entry, command.Cause(err))
		}
		f.Spec.Files = append(f.Spec.Files, job.File{Digest: archive.Digest, Path: archive.Path, Archive: true})
	}
	return nil
}
