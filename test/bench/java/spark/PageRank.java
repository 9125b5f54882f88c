package bench.spark;

import static org.apache.spark.sql.functions.array;
import static org.apache.spark.sql.functions.coalesce;
import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.collect_list;
import static org.apache.spark.sql.functions.concat;
import static org.apache.spark.sql.functions.expr;
import static org.apache.spark.sql.functions.lit;
import static org.apache.spark.sql.functions.posexplode;
import static org.apache.spark.sql.functions.size;
import static org.apache.spark.sql.functions.sum;

import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

/** The steps of examples/pagerank, on DataFrames. */
final class PageRank {
  private static final double DAMPING = 0.85;

  private PageRank() {}

  /** Caches the links, and cuts the lineage of the ranks after every round. */
  static void run(SparkSession spark, String input, String output, int rounds) {
    Dataset<Row> edges = spark.read().parquet(input);
    Dataset<Row> pages =
        edges
            .selectExpr("source AS page", "target")
            .union(edges.selectExpr("target AS page", "NULL").distinct())
            .groupBy("page")
            .agg(collect_list("target").as("links"))
            .cache();
    Dataset<Row> deadEnds = pages.where(size(col("links")).equalTo(0)).select("page").cache();
    long count = pages.count();
    Dataset<Row> ranks = pages.select(col("page"), lit(1.0 / count).as("rank"));
    for (int round = 0; round < rounds; round++) {
      double stranded =
          ranks.join(deadEnds, "page").agg(coalesce(sum("rank"), lit(0.0))).first().getDouble(0);
      double jumps = (1 - DAMPING + DAMPING * stranded) / count;
      Column rank = sum("share").multiply(DAMPING).plus(jumps).as("rank");
      ranks = shares(pages, ranks).groupBy("page").agg(rank).localCheckpoint();
    }
    ranks.write().option("header", true).csv(output);
  }

  /** Gives each page a share of zero too, so that it keeps a rank even if none links to it. */
  private static Dataset<Row> shares(Dataset<Row> pages, Dataset<Row> ranks) {
    Column targets = posexplode(concat(array(col("page")), col("links")));
    return pages
        .join(ranks.hint("shuffle_hash"), "page")
        .select(expr("try_divide(rank, size(links)) AS share"), targets)
        .selectExpr("col AS page", "if(pos = 0, 0, share) AS share");
  }

  /** Frees what a run has cached, so that the next one neither gains nor loses by it. */
  static void forget(JavaSparkContext spark) {
    SparkSession.builder().getOrCreate().catalog().clearCache();
    spark.getPersistentRDDs().values().forEach(rdd -> rdd.unpersist(true));
  }
}
