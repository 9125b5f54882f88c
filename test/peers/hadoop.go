package peers

import (
	"context"
	"encoding/xml"
	"fmt"
	"hash/crc32"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/endpoint"
	"github.com/bobbin-run/bobbin/internal/storage/hdfs"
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
	name := fmt.Sprintf("hadoop-%s-%08x", HadoopVersion, crc32.ChecksumIEEE(fmt.Append(nil, hadoopArtifacts))) // Another list is another install.
	home, err := install(name, func(home string) error {
		pom := "<project><modelVersion>4.0.0</modelVersion><groupId>bobbin</groupId><artifactId>peers</artifactId><version>1</version><dependencies>\n"
		for _, artifact := range hadoopArtifacts {
			pom += fmt.Sprintf("<dependency><groupId>org.apache.hadoop</groupId><artifactId>%s</artifactId><version>%s</version></dependency>\n", artifact, HadoopVersion)
		}
		if err := writeFile(filepath.Join(home, "pom.xml"), pom+"</dependencies></project>\n"); err != nil {
			return err
		}
		return download(ctx, "copy-dependencies", filepath.Join(home, "lib"), "--file", filepath.Join(home, "pom.xml"), "-DincludeScope=runtime")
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

// ShellVersion is the release that [InstallShell] gets. It runs on a cluster of [HadoopVersion].
const ShellVersion = "3.4.2"

// InstallShell returns the jar of YARN's distributed shell, and a class path that
// its client and its master need. It takes Maven.
func InstallShell(ctx context.Context) (jar, classPath string, err error) {
	const artifact = "hadoop-yarn-applications-distributedshell"
	home, err := install("distributedshell-"+ShellVersion, func(home string) error {
		// It names an exception of a Jersey that Hadoop has since left behind.
		if err := download(ctx, "copy", home, "-Dartifact=com.sun.jersey:jersey-client:1.19.4"); err != nil {
			return err
		}
		return download(ctx, "copy", home, "-Dartifact=org.apache.hadoop:"+artifact+":"+ShellVersion)
	})
	return filepath.Join(home, artifact+"-"+ShellVersion+".jar"), filepath.Join(home, "*"), err
}

// download runs a goal of Maven's dependency plugin, which puts jars in dir.
func download(ctx context.Context, goal, dir string, args ...string) error {
	args = append(args, "--batch-mode", "--quiet", "-DoutputDirectory="+dir, "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:"+goal)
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
	options := []string{"-cp", h.ClassPath(), "-Djava.net.preferIPv4Stack=true", "-Dfile.encoding=UTF-8", "--add-opens=java.base/java.lang=ALL-UNNAMED"}
	return exec.Command("java", append(options, args...)...)
}

// HDFS is a running NameNode and one DataNode, whose host is localhost.
type HDFS struct {
	Hadoop
	Endpoint endpoint.Endpoint
	// DefaultFS is the URL by which Hadoop's own programs reach it.
	DefaultFS string

	nameNode, dataNode *Process
}

// StartHDFS keeps its data and its settings in dir. The given ones go into
// hdfs-site.xml, over its own. Every user may create folders in the root.
func StartHDFS(ctx context.Context, dir string, settings map[string]string) (_ *HDFS, err error) {
	h := &HDFS{}
	if h.Hadoop, err = InstallHadoop(ctx, filepath.Join(dir, "conf")); err != nil {
		return nil, err
	}
	if err := h.configure(dir, settings); err != nil {
		return nil, err
	}
	server := func(class string, args ...string) *exec.Cmd {
		quickStart := []string{"-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Djava.io.tmpdir=" + dir, "-Dhadoop.log.dir=" + dir}
		cmd := h.Java(slices.Concat(quickStart, []string{"org.apache.hadoop.hdfs.server." + class}, args)...)
		cmd.Env = append(os.Environ(), "HADOOP_USER_NAME="+SuperUser)
		return cmd
	}
	if err := Run(server("namenode.NameNode", "-format", "-nonInteractive")); err != nil {
		return nil, err
	}
	if h.nameNode, err = Start(server("namenode.NameNode"), filepath.Join(dir, "namenode.log")); err == nil {
		h.dataNode, err = Start(server("datanode.DataNode"), filepath.Join(dir, "datanode.log"))
	}
	if err == nil {
		err = h.nameNode.Await(ctx, func(ctx context.Context) error { return h.Chmod(ctx, "/", "1777") })
	}
	if err == nil {
		err = h.dataNode.Await(ctx, h.probe)
	}
	if err != nil {
		h.Stop()
		return nil, err
	}
	return h, nil
}

// SuperUser is who runs HDFS.
const SuperUser = "hdfs"

func (h *HDFS) configure(dir string, settings map[string]string) error {
	addresses, err := FreeAddresses(5)
	if err != nil {
		return err
	}
	h.DefaultFS = "hdfs://" + addresses[0]
	h.Endpoint = endpoint.Endpoint{Kind: storage.HDFS, URL: "http://" + addresses[1], DataNodes: []string{"localhost"}}
	site := map[string]string{
		"dfs.namenode.http-address": addresses[1],
		"dfs.datanode.address":      addresses[2],
		"dfs.datanode.http.address": addresses[3],
		"dfs.datanode.ipc.address":  addresses[4],
		"dfs.datanode.hostname":     "localhost",
		"dfs.replication":           "1",
		"dfs.heartbeat.interval":    "1",
	}
	maps.Copy(site, settings)
	if err := h.Configure("hdfs-site.xml", site); err != nil {
		return err
	}
	return h.Configure("core-site.xml", map[string]string{"fs.defaultFS": h.DefaultFS, "hadoop.tmp.dir": filepath.Join(dir, "data")})
}

// Transport makes requests as a user.
func (h *HDFS) Transport(user string) (http.RoundTripper, error) {
	return endpoint.Login{Name: "hdfs", Endpoint: h.Endpoint, User: user}.Transport(http.DefaultTransport)
}

// Root is the URL of the root folder, with the NameNode's web address.
func (h *HDFS) Root() string { return "webhdfs" + strings.TrimPrefix(h.Endpoint.URL, "http") }

// Chmod sets the permissions of a path, in octal.
func (h *HDFS) Chmod(ctx context.Context, path, mode string) error {
	return put(ctx, http.DefaultTransport, h.Endpoint.URL+"/webhdfs/v1"+path+"?op=SETPERMISSION&permission="+mode+"&user.name="+SuperUser)
}

func (h *HDFS) probe(ctx context.Context) error {
	transport, err := h.Transport(SuperUser)
	if err != nil {
		return err
	}
	files, probe := hdfs.New(ctx, transport), h.Root()+"/probe"
	defer files.RemoveAll(probe) //nolint:errcheck // If it stays, it is in no one's way.
	return storage.WriteFile(files, probe, []byte("ready"))
}

// Stop ends both servers.
func (h *HDFS) Stop() {
	h.dataNode.Stop()
	h.nameNode.Stop()
}
