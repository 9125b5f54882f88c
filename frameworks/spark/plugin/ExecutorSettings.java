package run.bobbin.spark;

import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkContext;
import org.apache.spark.launcher.JavaModuleOptions;
import org.apache.spark.util.Utils;
import scala.Tuple2;
import scala.collection.Iterator;

/** Reads from Spark's settings what it takes to start an executor. */
@SuppressWarnings("rawtypes") // Janino knows no generics.
final class ExecutorSettings {
  private static final String RESOURCE = "spark.executor.resource.";
  private static final String AMOUNT = ".amount";

  private ExecutorSettings() {}

  static void describe(SparkContext context, ObjectNode executor) {
    SparkConf conf = context.getConf();
    long heap = conf.getSizeAsMb("spark.executor.memory", context.executorMemory() + "m");
    executor.put("memory_mib", heap + overhead(conf, heap));
    executor.put("cores", conf.getInt("spark.executor.cores", 1));
    executor.put(
        "driver",
        "spark://CoarseGrainedScheduler@"
            + conf.get("spark.driver.host")
            + ":"
            + conf.get("spark.driver.port"));
    executor.put("class_path", conf.get("spark.executor.extraClassPath", ""));

    ArrayNode options = executor.putArray("java_options");
    options.add("-Xmx" + heap + "m");
    String given =
        conf.get("spark.executor.defaultJavaOptions", "")
            + " "
            + conf.get("spark.executor.extraJavaOptions", "");
    for (Iterator words =
            Utils.splitCommandString(JavaModuleOptions.defaultModuleOptions() + " " + given)
                .iterator();
        words.hasNext(); ) {
      options.add((String) words.next());
    }
    ObjectNode resources = executor.putObject("resources");
    Tuple2[] settings = conf.getAll();
    for (int i = 0; i < settings.length; i++) {
      String key = (String) settings[i]._1();
      if (SparkConf.isExecutorStartupConf(key)) {
        options.add("-D" + key + "=" + conf.get(key));
      } else if (key.startsWith(RESOURCE) && key.endsWith(AMOUNT)) {
        resources.put(
            key.substring(RESOURCE.length(), key.length() - AMOUNT.length()),
            conf.getLong(key, 0L));
      }
    }
    describeEnvironment(context, executor.putObject("env"));
  }

  /** Returns the mebibytes that an executor needs beside its heap. */
  private static long overhead(SparkConf conf, long heap) {
    long share = (long) (heap * conf.getDouble("spark.executor.memoryOverheadFactor", 0.1));
    long least = conf.getSizeAsMb("spark.executor.minMemoryOverhead", "384m");
    long overhead = conf.getSizeAsMb("spark.executor.memoryOverhead", Math.max(share, least) + "m");
    if (conf.getBoolean("spark.memory.offHeap.enabled", false)) {
      overhead += conf.getSizeAsBytes("spark.memory.offHeap.size", "0") >> 20;
    }
    return overhead + conf.getSizeAsMb("spark.executor.pyspark.memory", "0");
  }

  private static void describeEnvironment(SparkContext context, ObjectNode env) {
    SparkConf conf = context.getConf();
    for (Iterator variables = context.executorEnvs().iterator(); variables.hasNext(); ) {
      Tuple2 variable = (Tuple2) variables.next();
      env.put((String) variable._1(), (String) variable._2());
    }
    if (conf.contains("spark.executor.extraLibraryPath")) {
      env.put("LD_LIBRARY_PATH", conf.get("spark.executor.extraLibraryPath"));
    }
    if (context.env().securityManager().isAuthenticationEnabled()) {
      env.put("_SPARK_AUTH_SECRET", context.env().securityManager().getSecretKey());
    }
  }
}
