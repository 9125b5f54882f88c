package run.bobbin.spark;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.ExecutorDecommissionInfo;
import org.apache.spark.scheduler.ExecutorExited;
import org.apache.spark.scheduler.TaskSchedulerImpl;
import org.apache.spark.scheduler.cluster.CoarseGrainedSchedulerBackend;
import org.apache.spark.scheduler.cluster.SchedulerBackendUtils;
import scala.Option;
import scala.collection.Iterator;
import scala.collection.immutable.Map;
import scala.collection.immutable.Seq;
import scala.concurrent.Future;
import scala.concurrent.Future$;

/**
 * Tells the application's master how many executors Spark wants, and Spark what becomes of them.
 */
@SuppressWarnings({"rawtypes", "unchecked"}) // Janino knows no generics.
final class BobbinBackend extends CoarseGrainedSchedulerBackend implements Runnable {
  private final SparkContext context;
  private final MasterLink master = new MasterLink();
  private volatile boolean stopped;

  BobbinBackend(SparkContext context, TaskSchedulerImpl tasks) {
    super(tasks, context.env().rpcEnv());
    this.context = context;
  }

  @Override
  public String applicationId() {
    return System.getenv("BOBBIN_APPLICATION_ID");
  }

  @Override
  public void start() {
    super.start();
    ObjectNode hello = master.message("hello");
    ExecutorSettings.describe(context, hello.putObject("executor"));
    if (context.uiWebUrl().isDefined()) {
      hello.put("ui", (String) context.uiWebUrl().get());
    }
    master.send(hello);
    want(SchedulerBackendUtils.getInitialTargetExecutorNumber(conf(), 2));
    Thread listener = new Thread(this, "bobbin-master");
    listener.setDaemon(true);
    listener.start();
  }

  @Override
  public void stop() {
    stopped = true;
    want(0);
    super.stop();
    master.close();
  }

  private void want(int executors) {
    int most =
        conf().getInt("spark.cores.max", Integer.MAX_VALUE)
            / conf().getInt("spark.executor.cores", 1);
    master.send(master.message("want").put("count", Math.min(executors, most)));
  }

  @Override
  public Future doRequestTotalExecutors(Map byProfile) {
    int total = 0;
    for (Iterator counts = byProfile.valuesIterator(); counts.hasNext(); ) {
      total += ((Integer) counts.next()).intValue();
    }
    want(stopped ? 0 : total);
    return Future$.MODULE$.successful(Boolean.TRUE);
  }

  @Override
  public Future doKillExecutors(Seq executors) {
    for (Iterator ids = executors.iterator(); ids.hasNext(); ) {
      master.send(master.message("kill").put("id", (String) ids.next()));
    }
    return Future$.MODULE$.successful(Boolean.TRUE);
  }

  /** Obeys the master for as long as that is there. */
  @Override
  public void run() {
    try {
      while (true) {
        obey(master.receive());
      }
    } catch (IOException gone) {
      if (!stopped) {
        abandon();
      }
    }
  }

  private void obey(JsonNode message) {
    String id = field(message, "id").asText();
    String reason = field(message, "reason").asText();
    if (stopped) {
      return;
    }
    if (field(message, "op").asText().equals("exited")) {
      removeExecutor(
          id,
          new ExecutorExited(
              field(message, "code").asInt(), field(message, "own_fault").asBoolean(), reason));
    } else if (!conf().getBoolean("spark.decommission.enabled", false)
        || !decommissionExecutor(
            id, new ExecutorDecommissionInfo(reason, Option.empty()), false, false)) {
      master.send(master.message("kill").put("id", id));
    }
  }

  private static JsonNode field(JsonNode message, String name) {
    return (JsonNode) message.path(name); // Janino takes the method of the interface.
  }

  /** Ends a driver whose master has died, since nobody else would. */
  private void abandon() {
    log().error("The Bobbin application has ended, and so this driver does too.");
    try {
      // Janino cannot call a static method of an interface.
      ProcessHandle self =
          (ProcessHandle)
              ProcessHandle.class.getMethod("current", new Class[0]).invoke(null, new Object[0]);
      Object[] children = self.descendants().toArray();
      for (int i = 0; i < children.length; i++) {
        ((ProcessHandle) children[i]).destroy();
      }
    } catch (ReflectiveOperationException e) {
      log().error("Its child processes may be left.", e);
    }
    System.exit(1);
  }
}
