package bench.hadoop;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.hadoop.net.NodeBase;
import org.apache.hadoop.yarn.api.records.ApplicationAttemptId;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ApplicationSubmissionContext;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.NodeState;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.ResourceRequest;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.event.Dispatcher;
import org.apache.hadoop.yarn.event.Event;
import org.apache.hadoop.yarn.event.EventHandler;
import org.apache.hadoop.yarn.server.resourcemanager.RMContext;
import org.apache.hadoop.yarn.server.resourcemanager.ResourceManager;
import org.apache.hadoop.yarn.server.resourcemanager.rmapp.RMAppImpl;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainer;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainerEventType;
import org.apache.hadoop.yarn.server.resourcemanager.rmnode.RMNode;
import org.apache.hadoop.yarn.server.resourcemanager.rmnode.RMNodeImpl;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.ContainerUpdates;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.SchedulerUtils;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CapacityScheduler;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.common.fica.FiCaSchedulerNode;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.AppAddedSchedulerEvent;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.AppAttemptAddedSchedulerEvent;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.NodeAddedSchedulerEvent;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.NodeUpdateSchedulerEvent;
import org.apache.hadoop.yarn.util.Records;
import org.apache.log4j.Level;
import org.apache.log4j.LogManager;

/**
 * Drives a real CapacityScheduler by direct calls: {@code WORKLOAD [NAME=VALUE]...}. Only its
 * decisions are timed. No event is delivered, no token is signed, and nothing is logged.
 */
public final class Scheduling {
  /** How often each node may beat in one round, before the missing grants are given up. */
  private static final int MAX_BEATS = 20;

  private final RMContext context;
  private final CapacityScheduler scheduler;
  private final List<RMNode> nodes = new ArrayList<>();
  private final Map<ApplicationAttemptId, Workload.App> apps = new LinkedHashMap<>();

  /** Prints a line when ready, and then for each line of input a round's grants and seconds. */
  public static void main(String[] args) throws IOException {
    LogManager.getLoggerRepository().setThreshold(Level.OFF);
    YarnConfiguration conf = new YarnConfiguration();
    for (String setting : List.of(args).subList(1, args.length)) {
      String[] parts = setting.split("=", 2);
      conf.set(parts[0], parts[1]);
    }
    Scheduling scheduling = new Scheduling(conf, Workload.read(Path.of(args[0])));
    System.out.println("ready");
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    while (requests.readLine() != null) {
      long began = System.nanoTime();
      scheduling.grant();
      double seconds = (System.nanoTime() - began) / 1e9;
      int granted = scheduling.release();
      System.gc(); // The next round is not to pay for the releases.
      System.out.println(granted + " " + seconds);
    }
  }

  private Scheduling(YarnConfiguration conf, Workload workload) {
    workload.configureQueues(conf);
    ResourceManager manager = new Deaf();
    manager.init(conf); // It is never started, so it serves nothing.
    context = manager.getRMContext();
    scheduler = (CapacityScheduler) manager.getResourceScheduler();
    addNodes(workload.nodes());
    workload.apps().forEach(this::addApp);
  }

  /** Announces only the last node, since each announcement goes through all the queues. */
  private void addNodes(List<Workload.Node> all) {
    for (Workload.Node node : all) {
      NodeId id = NodeId.newInstance(node.name(), 1);
      NodeBase place = new NodeBase(node.name(), "/" + node.rack());
      nodes.add(
          new RMNodeImpl(id, context, node.name(), 1, 1, place, node.size(), "") {
            @Override
            public NodeState getState() {
              return NodeState.RUNNING;
            }
          });
    }
    for (RMNode node : nodes.subList(0, nodes.size() - 1)) {
      scheduler.addNodes(List.of(new FiCaSchedulerNode(node, false)));
      context.getNodeLabelManager().activateNode(node.getNodeID(), node.getTotalCapability());
    }
    scheduler.handle(new NodeAddedSchedulerEvent(nodes.get(nodes.size() - 1)));
  }

  /** Adds an application whose master needs no container, as in Bobbin's driver. */
  private void addApp(Workload.App app) {
    ApplicationId id = ApplicationId.newInstance(0, apps.size() + 1);
    String queue = "root." + app.queue();
    ApplicationSubmissionContext submission = Records.newRecord(ApplicationSubmissionContext.class);
    submission.setUnmanagedAM(true);
    RMAppImpl record =
        new RMAppImpl(id, context, context.getYarnConfiguration(), "", app.user(), queue,
            submission, scheduler, null, 0, "", Set.of(), List.of());
    context.getRMApps().put(id, record);
    ApplicationAttemptId attempt = ApplicationAttemptId.newInstance(id, 1);
    scheduler.handle(new AppAddedSchedulerEvent(id, queue, app.user()));
    scheduler.handle(new AppAttemptAddedSchedulerEvent(attempt, false));
    apps.put(attempt, app);
  }

  /** Has every application ask, and the nodes beat in turn and without a pause. */
  private void grant() {
    apps.forEach(
        (attempt, app) -> {
          ResourceRequest ask =
              ResourceRequest.newInstance(
                  Priority.newInstance(1), ResourceRequest.ANY, app.size(), app.containers());
          scheduler.allocate(
              attempt, List.of(ask), null, List.of(), null, null, new ContainerUpdates());
        });
    for (int beat = 0; beat < MAX_BEATS * nodes.size() && isAsked(); beat++) {
      scheduler.handle(new NodeUpdateSchedulerEvent(nodes.get(beat % nodes.size())));
    }
  }

  private boolean isAsked() {
    return scheduler.getRootQueueMetrics().getPendingContainers() > 0;
  }

  /** Ends all containers, and returns how many there were. */
  private int release() {
    int released = 0;
    for (ApplicationAttemptId attempt : apps.keySet()) {
      for (RMContainer container : scheduler.getApplicationAttempt(attempt).getLiveContainers()) {
        ContainerStatus status =
            SchedulerUtils.createAbnormalContainerStatus(container.getContainerId(), "");
        scheduler.completedContainer(container, status, RMContainerEventType.KILL);
        released++;
      }
    }
    return released;
  }

  /** A ResourceManager that drops every event. */
  @SuppressWarnings("rawtypes") // They are in Dispatcher's own signatures.
  private static final class Deaf extends ResourceManager {
    @Override
    protected Dispatcher createDispatcher() {
      return new Dispatcher() {
        @Override
        public EventHandler<Event> getEventHandler() {
          return event -> {};
        }

        @Override
        public void register(Class<? extends Enum> type, EventHandler handler) {}
      };
    }
  }
}
