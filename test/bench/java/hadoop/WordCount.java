package bench.hadoop;

import bench.Words;
import java.io.IOException;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.lib.reduce.IntSumReducer;

/** Emits each word, without decoding or allocating, and sums with a combiner. */
final class WordCount extends Mapper<LongWritable, Text, Text, IntWritable> {
  private final Words words = new Words();
  private final Text word = new Text();
  private final IntWritable once = new IntWritable(1);

  static void describe(Job job) {
    job.setMapperClass(WordCount.class);
    job.setCombinerClass(IntSumReducer.class);
    job.setReducerClass(IntSumReducer.class);
    job.setOutputKeyClass(Text.class);
    job.setOutputValueClass(IntWritable.class);
  }

  @Override
  protected void map(LongWritable offset, Text line, Context out)
      throws IOException, InterruptedException {
    words.reset();
    while (words.next(line.getBytes(), line.getLength())) {
      word.set(line.getBytes(), words.start(), words.length());
      out.write(word, once);
    }
  }
}
