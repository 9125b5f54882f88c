import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.apache.spark.api.java.JavaSparkContext;

/** Prints a sum and a file that came with it, and exits with its argument. */
public final class Squares {
  private Squares() {}

  /** Runs the job. */
  public static void main(String[] args) throws Exception {
    try (JavaSparkContext spark = new JavaSparkContext()) {
      int sum = spark.parallelize(List.of(1, 2, 3, 4)).map(n -> n * n).reduce(Integer::sum);
      System.out.println(sum + " " + Files.readString(Path.of("note.txt")));
    }
    System.exit(Integer.parseInt(args[0]));
  }
}
