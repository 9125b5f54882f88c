// Package spark runs a stock Apache Spark as an application, through package amsdk alone.
//
// The application's master starts spark-submit as its child: on the user's machine, as an unmanaged master,
// or in a container. A plug-in in that driver says how many executors Spark wants, and the master runs each in a container.
// The plug-in is Java source, which Spark's own compiler, Janino, builds against the user's Spark. So it needs no JDK.
package spark

import (
	"cmp"
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/bobbin-run/bobbin/internal/usercache"
)

//go:embed plugin/*.java
var pluginSource embed.FS

// An Install is the Spark and the Java of this machine.
type Install struct {
	Home, JavaHome string
	// Python is the program that PySpark's drivers run with.
	Python string
	jars   []string
}

// Find takes Spark from SPARK_HOME, or else from the pyspark that Python imports.
func Find(ctx context.Context) (*Install, error) {
	in := &Install{Home: os.Getenv("SPARK_HOME"), Python: cmp.Or(os.Getenv("PYSPARK_PYTHON"), "python3")}
	if in.Home == "" {
		const script = "import importlib.util as u; print(u.find_spec('pyspark').submodule_search_locations[0], end='')"
		home, err := exec.CommandContext(ctx, in.Python, "-c", script).Output()
		if err != nil {
			return nil, errors.New("no Spark was found: set SPARK_HOME, or run `pip install pyspark`")
		}
		in.Home = string(home)
	}
	var err error
	if in.Home, err = filepath.Abs(in.Home); err != nil {
		return nil, err
	}
	in.jars, _ = fs.Glob(os.DirFS(in.Home), "jars/*.jar") // The pattern is well formed.
	if core, _ := fs.Glob(os.DirFS(in.Home), "jars/spark-core_2.13-4.*.jar"); len(core) == 0 {
		return nil, fmt.Errorf("%s holds no Spark 4: its folder jars has no spark-core_2.13-4.*.jar; set SPARK_HOME", in.Home)
	}
	if in.JavaHome, err = findJava(); err != nil {
		return nil, fmt.Errorf("the Java that Spark needs was not found; install version 17 or later, or set JAVA_HOME: %w", err)
	}
	return in, nil
}

func findJava() (home string, err error) {
	java := "java"
	if home := os.Getenv("JAVA_HOME"); home != "" {
		java = filepath.Join(home, "bin", java)
	}
	if java, err = exec.LookPath(java); err == nil {
		java, err = filepath.EvalSymlinks(java)
	}
	return filepath.Dir(filepath.Dir(java)), err
}

// plugin returns a folder of the plug-in's classes, in the user's cache.
func (in *Install) plugin(ctx context.Context) (string, error) {
	cache := usercache.Dir()
	if cache == "" {
		return "", errors.New(
			"the plug-in for Spark is built in your cache folder, and you have none of your own: set XDG_CACHE_HOME",
		)
	}
	sources, _ := fs.Glob(pluginSource, "plugin/*")
	sum := sha256.New()
	fmt.Fprint(sum, in.jars)
	for _, name := range sources {
		text, _ := pluginSource.ReadFile(name)
		sum.Write(text)
	}
	classes := filepath.Join(cache, fmt.Sprintf("spark-plugin-%.10x", sum.Sum(nil)))
	if _, err := os.Stat(classes); err == nil {
		return classes, nil
	}
	work, err := os.MkdirTemp(cache, "spark-plugin-tmp-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(work)
	built := filepath.Join(work, "classes")
	if err := in.compile(ctx, work, built, sources); err != nil {
		return "", fmt.Errorf("build Bobbin's plug-in for the Spark in %s: %w", in.Home, err)
	}
	if err := os.Rename(built, classes); err != nil && !errors.Is(err, fs.ErrExist) { // Another command may have been faster.
		return "", err
	}
	return classes, nil
}

func (in *Install) compile(ctx context.Context, work, classes string, sources []string) error {
	services := filepath.Join(classes, "META-INF", "services")
	err := cmp.Or(
		os.CopyFS(work, pluginSource),
		os.MkdirAll(services, 0o755),
		os.Symlink(filepath.Join(in.Home, "jars"), work+"/jars"),
		os.WriteFile(
			services+"/org.apache.spark.scheduler.ExternalClusterManager",
			[]byte("run.bobbin.spark.BobbinClusterManager\n"),
			0o644,
		),
	)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, filepath.Join(in.JavaHome, "bin", "java"), append([]string{
		"-XX:TieredStopAtLevel=1", "-cp", "jars/*", "org.codehaus.commons.compiler.samples.CompilerDemo",
		"-d", classes, "-classpath", strings.Join(in.jars, ":"),
	}, sources...)...)
	cmd.Dir = work
	if complaint, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %.2000s", err, complaint)
	}
	return nil
}
