package runcmd

import (
	"cmp"
	"context"
	"net"
	"net/url"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/bobbin-run/bobbin/amsdk"
	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/appstatus"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/frameworks/spark"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func newSparkCommand(inv *invocation) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "spark",
		Short: "Run Apache Spark, with its executors in containers",
		Long: `Run the Spark 4 of SPARK_HOME, or of "pip install pyspark", with its executors in containers.
The queue must allow the host's network. Executors see the paths that you are granted.`,
		Example: "  bobbin spark submit report.py",
	}
	submit := inv.newSparkProgram(spark.Submit,
		"submit [flags] APP.py|APP.jar|APP.sql [ARG]...", "Run a Spark application, as spark-submit does")
	submit.Args = command.Arity(1, -1)
	submit.Example = `  bobbin spark submit --queue etl --executor-memory 4g report.py /data/sales
  bobbin spark submit --detach --class org.example.Nightly nightly.jar`
	cmd.AddCommand(submit,
		inv.newSparkProgram(spark.PySpark, "pyspark", "Start a Python session, or the notebook that PYSPARK_DRIVER_PYTHON names"),
		inv.newSparkProgram(spark.Shell, "shell", "Start a Scala session"),
		inv.newSparkProgram(spark.SQL, "sql", "Run SQL, from -e, from -f or as you type it"))
	return cmd
}

// A sparkFlag adds an option to a job each time that it is given.
type sparkFlag struct {
	job      *spark.Job
	spelling string
	bare     bool
}

func (sparkFlag) String() string { return "" }
func (sparkFlag) Type() string   { return "value" }

func (f sparkFlag) Set(value string) error {
	option := spark.Option{Flag: f.spelling, Value: &value}
	if f.bare {
		option.Value = nil
	}
	f.job.Options = append(f.job.Options, option)
	return nil
}

func registerSparkFlags(cmd *cobra.Command, job *spark.Job) {
	const usage = "as for Spark"
	flags := cmd.Flags()
	for name := range strings.FieldsSeq(`class jars py-files files archives packages exclude-packages repositories properties-file
		num-executors executor-cores executor-memory total-executor-cores driver-cores driver-memory driver-java-options
		driver-class-path driver-library-path extra-properties-file proxy-user principal keytab`) {
		flags.Var(sparkFlag{job, "--" + name, false}, name, usage)
	}
	flags.VarP(sparkFlag{job, "--conf", false}, "conf", "c", usage)
	flags.VarPF(sparkFlag{job, "--verbose", true}, "verbose", "v", usage).NoOptDefVal = "true"
	flags.VarPF(sparkFlag{job, "--load-spark-defaults", true}, "load-spark-defaults", "", usage).NoOptDefVal = "true"
	flags.Var(sparkFlag{job, "--deploy-mode", false}, "deploy-mode", "where the driver runs: client, which is here, or cluster")
	flags.Var(sparkFlag{job, "--master", false}, "master", "may be yarn, so that old scripts run; it is always Bobbin")
	if job.Program == spark.SQL {
		flags.VarP(sparkFlag{job, "-e", false}, "execute", "e", "statements to run")
		flags.VarP(sparkFlag{job, "-f", false}, "script", "f", "file of statements to run")
		flags.VarP(sparkFlag{job, "-i", false}, "init", "i", "file of statements to run first")
	}
	if job.Program == spark.SQL || job.Program == spark.Submit {
		for _, name := range []string{"hivevar", "hiveconf", "database"} {
			flags.Var(sparkFlag{job, "--" + name, false}, name, "as for Spark SQL")
		}
	}
}

func (inv *invocation) newSparkProgram(program, use, short string) *cobra.Command {
	var submit submitFlags
	job := spark.Job{Program: program}
	cmd := &cobra.Command{
		Use: use, Short: short, Args: command.Arity(0, 0), Example: "  bobbin spark " + use + " --queue research --num-executors 4",
		RunE: func(cmd *cobra.Command, args []string) error {
			job.Args = args
			if submit.Name != "" {
				job.Options = append(job.Options, spark.Option{Flag: "--name", Value: &submit.Name})
			}
			return inv.runSpark(cmd.Context(), job, submit)
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().SetInterspersed(false) // What follows the application's file is its own.
	submit.register(cmd)
	registerSparkFlags(cmd, &job)
	return cmd
}

func (inv *invocation) runSpark(ctx context.Context, job spark.Job, submit submitFlags) error {
	if err := submit.check(inv); err != nil {
		return err
	}
	install, err := spark.Find(ctx)
	if err == nil {
		err = job.Complete(install)
	}
	if err != nil {
		return err
	}
	isScript := func(o spark.Option) bool { return o.Flag == "-e" || o.Flag == "-f" }
	job.Interactive = job.Program != spark.Submit && !slices.ContainsFunc(job.Options, isScript)
	master, mode := job.Take("--master"), job.Take("--deploy-mode")
	inCluster := submit.detach || cmp.Or(mode, job.Setting("spark.submit.deployMode")) == "cluster"
	switch {
	case master != "" && master != "yarn":
		return command.Usagef("--master is %.80q, and this command runs Spark on Bobbin: leave it out", master)
	case mode != "" && mode != "client" && mode != "cluster":
		return command.Usagef("--deploy-mode is %.80q: choose client or cluster", mode)
	case submit.detach && mode == "client":
		return command.Usagef("--detach runs the driver in the cluster, so it does not go with --deploy-mode client")
	case inCluster && job.Interactive:
		return command.Usagef("the driver of a session runs here: leave out --detach and --deploy-mode")
	}
	w := work{
		quiet: true,
		prepare: func(ctx context.Context, c *client.Client) (*pb.Submission, error) {
			return job.Submission(ctx, install, inCluster, inv.uploader(c), inv.Console.Note)
		},
		outcome: func(_ context.Context, _ *client.Client, report *pb.ApplicationReport) error {
			if status := spark.ExitStatus(report); status != 0 && !inv.JSON {
				return command.ExitStatus(status)
			}
			return appstatus.Verdict(report)
		},
	}
	output := inv.newTaskOutput()
	output.alone, output.ofMaster = true, true
	w.follow = func(ctx context.Context, c *client.Client, id string) error {
		inv.Console.Note("Submitted %s. `bobbin app status %[1]s` has the link to Spark's UI.", id)
		if inCluster {
			return output.follow(ctx, c, id)
		}
		return inv.runDriver(ctx, c, id, spark.Driver{Job: job, Install: install, Stdout: output.stdout, Stderr: os.Stderr})
	}
	if job.Interactive { // Ctrl-C is the session's.
		var stop context.CancelFunc
		ctx, stop = signal.NotifyContext(context.WithoutCancel(ctx), syscall.SIGTERM)
		defer stop()
	}
	return inv.submit(ctx, submit, w)
}

// runDriver runs the driver here, until it or its application ends.
func (inv *invocation) runDriver(ctx context.Context, c *client.Client, id string, d spark.Driver) (err error) {
	if d.Interactive || !term.IsTerminal(int(os.Stdin.Fd())) {
		d.Stdin = os.Stdin
	}
	if d.Host, err = inv.addressTowardsCluster(); err != nil {
		return err
	}
	err = spark.RunDriver(ctx, amsdk.Options{Transport: c.Attach(id)}, d)
	if report, _ := c.Report(ctx, id); report.GetFinalStatus() != pb.FinalStatus_FINAL_STATUS_UNSPECIFIED {
		return nil // It was killed, which its report says.
	}
	return err
}

// addressTowardsCluster returns this machine's address on the network that leads to the ResourceManager.
func (inv *invocation) addressTowardsCluster() (string, error) {
	if inv.Cluster == "" {
		return "127.0.0.1", nil
	}
	config, err := inv.ClientFile()
	if err != nil {
		return "", err
	}
	u, err := url.Parse(config.Addresses[0])
	if err != nil {
		return "", err
	}
	route, err := net.Dial("udp", net.JoinHostPort(u.Hostname(), "9")) // which sends nothing
	if err != nil {
		return "", err
	}
	defer route.Close()
	return route.LocalAddr().(*net.UDPAddr).IP.String(), nil
}
