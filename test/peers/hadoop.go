package peers

import (
	"context"
	"encoding/xml"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// HadoopVersion is the release that [InstallHadoop] gets from Maven Central.
const HadoopVersion = "3.5.0"

var hadoopArtifacts = []string{
	"hadoop-common", "hadoop-hdfs", "hadoop-hdfs-client",
	"hadoop-yarn-client", "hadoop-yarn-server-resourcemanager", "hadoop-yarn-server-nodemanager", "hadoop-yarn-server-timelineservice",
	"hadoop-mapreduce-client-app", "hadoop-mapreduce-client-jobclient", "hadoop-mapreduce-client-shuffle",
}

// Hadoop is the jars of HDFS, YARN and MapReduce, and a folder of settings for them.
type Hadoop struct {
	// Jars is a class path of one wildcard.
	Jars string
	// Conf goes first on the class path.
	Conf string
}

// InstallHadoop needs Maven and a JDK. The settings go in the folder conf.
func InstallHadoop(ctx context.Context, conf string) (Hadoop, error) {
	listSum := crc32.ChecksumIEEE(fmt.Append(nil, hadoopArtifacts)) // so that a change to the list installs afresh
	home, err := install(fmt.Sprintf("hadoop-%s-%08x", HadoopVersion, listSum), func(home string) error {
		pom := filepath.Join(home, "pom.xml")
		if err := writeFile(pom, hadoopProject()); err != nil {
			return err
		}
		return download(ctx, "copy-dependencies", filepath.Join(home, "lib"), "--file", pom, "-DincludeScope=runtime")
	})
	if err != nil {
		return Hadoop{}, err
	}
	// The jars on Maven Central lack these pages, and the servers refuse to start without their folders.
	for _, app := range []string{"hdfs", "datanode"} {
		if err := writeFile(filepath.Join(conf, "webapps", app, "WEB-INF", "web.xml"), "<web-app/>"); err != nil {
			return Hadoop{}, err
		}
	}
	const logging = `log4j.rootLogger=WARN,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.target=System.err
log4j.appender.console.layout=org.apache.log4j.SimpleLayout
`
	return Hadoop{filepath.Join(home, "lib", "*"), conf}, writeFile(filepath.Join(conf, "log4j.properties"), logging)
}

// hadoopProject returns a Maven project that depends on all of hadoopArtifacts.
func hadoopProject() string {
	const (
		project = `<project><modelVersion>4.0.0</modelVersion>
<groupId>bobbin</groupId><artifactId>peers</artifactId><version>1</version>
<dependencies>%s</dependencies></project>`
		dependency = "<dependency><groupId>org.apache.hadoop</groupId><artifactId>%s</artifactId><version>%s</version></dependency>\n"
	)
	var dependencies strings.Builder
	for _, artifact := range hadoopArtifacts {
		fmt.Fprintf(&dependencies, dependency, artifact, HadoopVersion)
	}
	return fmt.Sprintf(project, dependencies.String())
}

// ShellVersion is the release that [InstallShell] gets. It runs on a cluster of [HadoopVersion].
const ShellVersion = "3.4.2"

// InstallShell returns the jar of YARN's distributed shell, and a class path that
// its client and its master need. It takes Maven.
func InstallShell(ctx context.Context) (jar, classPath string, err error) {
	const artifact = "hadoop-yarn-applications-distributedshell"
	home, err := install("distributedshell-"+ShellVersion, func(home string) error {
		// The shell uses a class of Jersey 1, which Hadoop no longer brings.
		if err := download(ctx, "copy", home, "-Dartifact=com.sun.jersey:jersey-client:1.19.4"); err != nil {
			return err
		}
		return download(ctx, "copy", home, "-Dartifact=org.apache.hadoop:"+artifact+":"+ShellVersion)
	})
	return filepath.Join(home, artifact+"-"+ShellVersion+".jar"), filepath.Join(home, "*"), err
}

// download runs a goal of Maven's dependency plugin, which puts jars in dir.
func download(ctx context.Context, goal, dir string, args ...string) error {
	const plugin = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1"
	args = append(args, "--batch-mode", "--quiet", "-DoutputDirectory="+dir, plugin+":"+goal)
	return Run(exec.CommandContext(ctx, "mvn", args...))
}

func writeFile(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), 0o644)
}

// ClassPath is what every Hadoop program needs.
func (h Hadoop) ClassPath() string { return h.Conf + string(filepath.ListSeparator) + h.Jars }

// Configure writes a file of settings, such as yarn-site.xml.
func (h Hadoop) Configure(file string, settings map[string]string) error {
	type property struct {
		Name  string `xml:"name"`
		Value string `xml:"value"`
	}
	var site struct {
		XMLName    xml.Name   `xml:"configuration"`
		Properties []property `xml:"property"`
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		site.Properties = append(site.Properties, property{name, settings[name]})
	}
	text, err := xml.MarshalIndent(site, "", "  ")
	if err != nil {
		return err
	}
	return writeFile(filepath.Join(h.Conf, file), string(text))
}

// Java returns a command whose args are any options for the JVM, a class, and its arguments.
func (h Hadoop) Java(args ...string) *exec.Cmd {
	options := []string{
		"-cp", h.ClassPath(), "-Djava.net.preferIPv4Stack=true", "-Dfile.encoding=UTF-8", "--add-opens=java.base/java.lang=ALL-UNNAMED",
	}
	return exec.Command("java", append(options, args...)...)
}
