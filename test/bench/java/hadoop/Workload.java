package bench.hadoop;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.yarn.api.records.Resource;

/** The queues, nodes and asks that scheduler.go describes. */
record Workload(Map<String, List<String>> queues, List<Node> nodes, List<App> apps) {
  private static final String PREFIX = "yarn.scheduler.capacity.";

  record Node(String name, String rack, Resource size) {}

  record App(String queue, String user, int containers, Resource size) {}

  static Workload read(Path file) throws IOException {
    Workload all = new Workload(new LinkedHashMap<>(), new ArrayList<>(), new ArrayList<>());
    List<String> leaves = null; // of the latest parent
    for (String line : Files.readAllLines(file)) {
      String[] f = line.split(" ");
      switch (f[0]) {
        case "parent" -> {
          leaves = new ArrayList<>();
          all.queues.put(f[1], leaves);
        }
        case "leaf" -> leaves.add(f[1]);
        case "node" -> all.nodes.add(new Node(f[1], f[2], size(f[3], f[4])));
        case "app" -> all.apps.add(new App(f[1], f[2], Integer.parseInt(f[3]), size(f[4], f[5])));
        default -> throw new IOException(file + ": cannot read " + line);
      }
    }
    return all;
  }

  private static Resource size(String mebibytes, String cores) {
    return Resource.newInstance(Long.parseLong(mebibytes), Integer.parseInt(cores));
  }

  void configureQueues(Configuration conf) {
    divide(conf, "root", queues.keySet());
    queues.forEach((parent, leaves) -> divide(conf, "root." + parent, leaves));
  }

  private static void divide(Configuration conf, String path, Collection<String> children) {
    conf.set(PREFIX + path + ".queues", String.join(",", children));
    for (String child : children) {
      conf.setFloat(PREFIX + path + "." + child + ".capacity", 100f / children.size());
    }
  }
}
