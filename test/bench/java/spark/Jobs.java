package bench.spark;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import bench.Words;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapred.TextInputFormat;
import org.apache.hadoop.mapred.TextOutputFormat;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import scala.Tuple2;

/** Runs a job for each line of its input: the job and its arguments, between tabs. */
public final class Jobs {
  private Jobs() {}

  /** Prints a line once Spark has started, and one whenever a job is done. */
  public static void main(String[] args) throws IOException, InterruptedException {
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    try (JavaSparkContext spark = new JavaSparkContext(new SparkConf().setAppName("bench"))) {
      System.out.println("ready");
      for (String line = requests.readLine(); line != null; line = requests.readLine()) {
        String[] request = line.split("\t");
        switch (request[0]) {
          case "executors" -> awaitExecutors(spark, Integer.parseInt(request[1]));
          case "wordcount" -> countWords(spark, request[1], request[2]);
          case "terasort" -> sort(request[1], request[2]);
          case "parquet" -> sql().read().parquet(request[2]).createOrReplaceTempView(request[1]);
          case "csv" -> readCsv(request[2], request[3]).createOrReplaceTempView(request[1]);
          case "select" -> sql().sql(request[1]).write().option("header", true).csv(request[2]);
          case "pagerank" ->
              PageRank.run(sql(), request[1], request[2], Integer.parseInt(request[3]));
          case "forget" -> PageRank.forget(spark);
          default -> throw new IllegalArgumentException("no job is called " + request[0]);
        }
        System.out.println("done");
      }
    }
  }

  /** The tracker lists the driver too. */
  private static void awaitExecutors(JavaSparkContext spark, int count)
      throws InterruptedException {
    while (spark.sc().statusTracker().getExecutorInfos().length <= count) {
      Thread.sleep(10);
    }
  }

  /** Holds words as Latin-1, which Java stores as it is and which keeps every byte. */
  private static void countWords(JavaSparkContext spark, String input, String output) {
    int cores = spark.defaultParallelism();
    spark
        .hadoopFile(input, TextInputFormat.class, LongWritable.class, Text.class, cores)
        .flatMapToPair(line -> ones(line._2()))
        .reduceByKey(Integer::sum, cores)
        .mapToPair(count -> new Tuple2<>(new Text(count._1().getBytes(ISO_8859_1)), count._2()))
        .saveAsHadoopFile(output, Text.class, Integer.class, TextOutputFormat.class);
  }

  private static Iterator<Tuple2<String, Integer>> ones(Text line) {
    List<Tuple2<String, Integer>> ones = new ArrayList<>();
    Words words = new Words();
    while (words.next(line.getBytes(), line.getLength())) {
      String word = new String(line.getBytes(), words.start(), words.length(), ISO_8859_1);
      ones.add(new Tuple2<>(word, 1));
    }
    return ones.iterator();
  }

  /** Uses Spark SQL, which sorts rows in their binary form, by a prefix first. */
  private static void sort(String input, String output) {
    sql().read().text(input).sort("value").write().text(output);
  }

  private static Dataset<Row> readCsv(String input, String columns) {
    return sql().read().option("header", true).schema(columns).csv(input);
  }

  private static SparkSession sql() {
    return SparkSession.builder().getOrCreate();
  }
}
