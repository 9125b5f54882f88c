package spark

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/amsdk/environment"
	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/upload"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// MasterBuiltin is the name under which a node runs [RunMaster].
const MasterBuiltin = "spark-master" + protocol.NativeSuffix

const (
	executorProgram = "executor"
	// driverFolder is where a driver in the cluster runs. In an executor's working directory a file has that name. So
	// writing to a relative path, which the driver makes absolute, fails there and is not lost with the container.
	driverFolder = "driver"
	pluginFolder = "plugin"
	// driverSilence is how long the cluster keeps the application of a user whose machine has gone.
	driverSilence = 5 * time.Minute
)

// executorScript gets its class path, and then Java's arguments.
const executorScript = `: > ` + driverFolder + `
export SPARK_HOME="$BOBBIN_ARCHIVE_SPARK" JAVA_HOME="$BOBBIN_ARCHIVE_JAVA" SPARK_LOCAL_DIRS="$TMPDIR"
exec "$JAVA_HOME/bin/java" -Djava.io.tmpdir="$TMPDIR" -cp "${0:+$0:}$SPARK_HOME/conf:$SPARK_HOME/jars/*" "$@"`

// Submission uploads Spark, Java and Python, unless the cluster has them, and returns the job's application. If
// the driver is not to run in the cluster, the caller starts it with [RunDriver].
func (j Job) Submission(
	ctx context.Context,
	in *Install,
	inCluster bool,
	to upload.Uploader,
	notes environment.Notes,
) (*pb.Submission, error) {
	executor := amsdk.Command("/bin/sh", "-c", executorScript)
	executor.HostNetwork, executor.MountGranted = true, true
	s := &pb.Submission{
		Name: j.Program, Type: "spark", NativeTasks: true, HostNetwork: true, Programs: map[string]*pb.Launch{executorProgram: executor},
	}
	if len(j.Args) > 0 {
		s.Name = filepath.Base(j.Args[0])
	}
	s.Name, s.Queue = cmp.Or(j.Setting("spark.app.name"), s.Name), j.Setting("spark.yarn.queue")
	packs := map[string]func() (*environment.Environment, error){
		"SPARK": func() (*environment.Environment, error) {
			return environment.OfFolder(ctx, in.Home, []string{"bin", "conf", "jars", "python/lib", "RELEASE"}, nil, notes)
		},
		"JAVA": func() (*environment.Environment, error) {
			return environment.OfFolder(ctx, in.JavaHome, []string{"bin", "conf", "lib", "release"}, []string{"src.zip"}, notes)
		},
	}
	if j.usesPython() && j.Setting("spark.pyspark.python") == "" {
		packs[environment.ArchiveName] = func() (*environment.Environment, error) {
			return environment.OfInterpreter(ctx, in.Python, "pyspark/jars", notes)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(packs)) {
		pack, err := packs[name]()
		if err != nil {
			return nil, err
		}
		archive, err := pack.Upload(ctx, to)
		if err != nil {
			return nil, err
		}
		archive.Name, executor.Archives = name, append(executor.Archives, archive)
		protocol.Need(s, pack.Platform)
	}
	protocol.AddNeeds(s, executor)
	plugin, err := in.plugin(ctx)
	if err != nil || !inCluster {
		s.Unmanaged, s.MasterSilence = true, durationpb.New(driverSilence)
		return s, err
	}
	size, err := j.driverSize()
	if err != nil {
		return nil, err
	}
	s.Master, s.MasterResource = proto.CloneOf(executor), protocol.ToProto(size)
	s.Master.Payload, s.Master.WholeOutput = &pb.Launch_Builtin{Builtin: &pb.BuiltinPayload{Name: MasterBuiltin}}, true
	files, err := j.moveFiles()
	if err != nil {
		return nil, err
	}
	for _, f := range append(files, upload.File{Source: plugin, Dest: pluginFolder}) {
		file, err := f.Upload(ctx, to)
		if err != nil {
			return nil, upload.Error("cannot bring", f.Source, err)
		}
		s.Master.Files = append(s.Master.Files, file)
	}
	s.Master.Input, err = json.Marshal(j)
	return s, err
}

// moveFiles returns the files of this machine that the job names, and has it name their copies in the driver's folder.
func (j *Job) moveFiles() (files []upload.File, err error) {
	move := func(name string) string {
		if u, notURL := url.Parse(name); name == "" || notURL == nil && u.Scheme != "" && u.Scheme != "file" {
			return name
		}
		source, alias, hasAlias := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(name, "file:"), "//"), "#")
		base := filepath.Base(source)
		file := upload.File{Source: source, Dest: path.Join(driverFolder, base)}
		if i := slices.IndexFunc(files, func(f upload.File) bool { return f.Dest == file.Dest }); i < 0 {
			files = append(files, file)
		} else if files[i] != file {
			err = fmt.Errorf("%s and %s have the same name, and would replace each other: rename one", files[i].Source, source)
		}
		if hasAlias {
			return "./" + base + "#" + alias
		}
		return "./" + base
	}
	j.Options, j.Args = slices.Clone(j.Options), slices.Clone(j.Args)
	for flag, setting := range map[string]string{
		"--jars": "spark.jars", "--files": "spark.files", "--py-files": "spark.submit.pyFiles",
		"--archives": "spark.archives", "-f": "", "-i": "",
	} {
		list := j.Take(flag)
		if setting != "" {
			list = cmp.Or(list, j.Setting(setting))
		}
		if list == "" {
			continue
		}
		names := strings.Split(list, ",")
		for i, name := range names {
			names[i] = move(strings.TrimSpace(name))
		}
		j.Options = append(j.Options, Option{flag, new(strings.Join(names, ","))})
	}
	if j.Program == Submit {
		j.Args[0] = move(j.Args[0])
	}
	return files, err
}
