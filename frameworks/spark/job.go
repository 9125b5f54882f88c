package spark

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/bobbin-run/bobbin/amsdk"
)

// Programs in Spark's folder bin that start a driver.
const (
	Submit  = "spark-submit"
	PySpark = "pyspark"
	Shell   = "spark-shell"
	SQL     = "spark-sql"
)

// A Job is one call of such a program.
type Job struct {
	Program string
	// Options come before Args, which begin with the application's file if there is one.
	Options []Option
	Args    []string
	// Properties is the text of the user's file of settings.
	Properties string
	// Interactive means that the driver reads the terminal, and handles Ctrl-C itself.
	Interactive bool
}

// An Option is a flag with its dashes. Value is nil if it takes none.
type Option struct {
	Flag  string
	Value *string
}

// Complete turns the options that Spark heeds only under YARN into settings, and reads the user's file of those.
func (j *Job) Complete(in *Install) error {
	if j.Program == Submit && len(j.Args) > 0 && strings.HasSuffix(j.Args[0], ".sql") {
		j.Program, j.Options, j.Args = SQL, append(j.Options, Option{"-f", &j.Args[0]}), j.Args[1:]
	}
	if n := j.Take("--num-executors"); n != "" {
		j.Options = append(j.Options, Option{"--conf", new("spark.executor.instances=" + n)})
	}
	file := j.Take("--properties-file")
	text, err := os.ReadFile(cmp.Or(file, filepath.Join(cmp.Or(os.Getenv("SPARK_CONF_DIR"), in.Home+"/conf"), "spark-defaults.conf")))
	if err != nil && file != "" {
		return fmt.Errorf("--properties-file: %w", err)
	}
	j.Properties, _, err = transform.String(unicode.BOMOverride(transform.Nop), string(text))
	return err
}

// Take removes an option, and returns its last value.
func (j *Job) Take(flag string) string {
	value := j.option(flag)
	j.Options = slices.DeleteFunc(j.Options, func(o Option) bool { return o.Flag == flag })
	return value
}

func (j *Job) option(flag string) (value string) {
	for _, o := range j.Options {
		if o.Flag == flag && o.Value != nil {
			value = *o.Value
		}
	}
	return value
}

// Setting returns what the user has set one of Spark's properties to, if anything.
func (j *Job) Setting(name string) (value string) {
	line := regexp.MustCompile(`(?m)^[ \t]*` + regexp.QuoteMeta(name) + `[ \t=:]+(.*)$`)
	for _, match := range line.FindAllStringSubmatch(j.Properties, -1) {
		value = match[1]
	}
	for _, o := range j.Options {
		if o.Flag == "--conf" && strings.HasPrefix(*o.Value, name+"=") {
			value = (*o.Value)[len(name)+1:]
		}
	}
	return strings.TrimSpace(value)
}

func (j *Job) usesPython() bool {
	return j.Program == PySpark || len(j.Args) > 0 && strings.HasSuffix(j.Args[0], ".py") || j.option("--py-files") != ""
}

// defaults are Bobbin's settings, in the form of a properties file. The user's own follow, and so win.
func (j *Job) defaults(plugin string) string {
	lines := []string{
		"spark.driver.defaultExtraClassPath=" + strings.ReplaceAll(plugin, `\`, `\\`),
		"spark.executor.cores=1",
		"spark.authenticate=true",
		"spark.shuffle.readHostLocalDisk=false", // Executors on one node do not see each other's files.
		"spark.ui.filters=run.bobbin.spark.KeyFilter",
		"spark.ui.killEnabled=false", // The key goes to all who may view the application.
		"spark.decommission.enabled=true",
		"spark.storage.decommission.enabled=true",
		"spark.dynamicAllocation.enabled=" + strconv.FormatBool(j.Setting("spark.executor.instances") == ""),
		"spark.dynamicAllocation.shuffleTracking.enabled=false", // An idle executor hands its shuffle data over, and leaves.
		"spark.dynamicAllocation.initialExecutors=1",
	}
	if j.usesPython() {
		lines = append(lines, "spark.executor.memoryOverheadFactor=0.4") // as Spark has it on Kubernetes
	}
	return strings.Join(lines, "\n") + "\n"
}

// driverSize is that of the master's container, when the driver runs in it.
func (j *Job) driverSize() (size amsdk.Resource, err error) {
	heap, err := parseMemory(cmp.Or(j.option("--driver-memory"), j.Setting("spark.driver.memory"), "1g"))
	if err != nil {
		return size, fmt.Errorf("the driver's memory: %w", err)
	}
	overhead := max(heap/10, 384*amsdk.MiB)
	if j.usesPython() {
		overhead = max(overhead, heap*4/10)
	}
	if given := j.Setting("spark.driver.memoryOverhead"); given != "" {
		if overhead, err = parseMemory(given); err != nil {
			return size, fmt.Errorf("spark.driver.memoryOverhead: %w", err)
		}
	}
	const master = 64 * amsdk.MiB
	size.Memory = (heap + overhead + master) / amsdk.MiB * amsdk.MiB
	if err := size.CPU.Set(cmp.Or(j.option("--driver-cores"), j.Setting("spark.driver.cores"), "1")); err != nil {
		return size, fmt.Errorf("the driver's cores: %w", err)
	}
	return size, nil
}

// parseMemory reads a size as Spark does: its units are powers of 1,024, and mebibytes are the default.
func parseMemory(text string) (amsdk.Bytes, error) {
	match := regexp.MustCompile(`^(\d{1,9})([kmgt]?)b?$`).FindStringSubmatch(strings.ToLower(text))
	if match == nil {
		return 0, fmt.Errorf("%.40q is no size such as 512m or 2g", text)
	}
	n, _ := strconv.ParseInt(match[1], 10, 64)
	return amsdk.Bytes(n) << (10 * (1 + strings.Index("kmgt", cmp.Or(match[2], "m")))), nil
}
