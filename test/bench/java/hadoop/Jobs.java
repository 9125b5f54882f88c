package bench.hadoop;

import org.apache.hadoop.conf.Configured;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;
import org.apache.hadoop.util.Tool;
import org.apache.hadoop.util.ToolRunner;

/** Submits a job and waits for it: {@code [-D NAME=VALUE]... JOB INPUT OUTPUT}. */
public final class Jobs extends Configured implements Tool {
  /** Exits with 0 if the job succeeds. */
  public static void main(String[] args) throws Exception {
    System.exit(ToolRunner.run(new Jobs(), args));
  }

  @Override
  public int run(String[] args) throws Exception {
    Job job = Job.getInstance(getConf(), args[0]);
    job.setJarByClass(Jobs.class);
    Path input = new Path(args[1]);
    FileInputFormat.addInputPath(job, input);
    FileOutputFormat.setOutputPath(job, new Path(args[2]));
    switch (args[0]) {
      case "wordcount" -> WordCount.describe(job);
      case "terasort" -> Terasort.describe(job, input);
      default -> throw new IllegalArgumentException("no job is called " + args[0]);
    }
    if (job.waitForCompletion(false)) {
      return 0;
    }
    System.err.println(job.getStatus().getFailureInfo());
    return 1;
  }
}
