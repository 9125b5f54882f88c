package bench.hadoop;

import java.io.IOException;
import java.util.Arrays;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.BytesWritable;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.NullWritable;
import org.apache.hadoop.io.SequenceFile;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.lib.input.FixedLengthInputFormat;
import org.apache.hadoop.mapreduce.lib.output.TextOutputFormat;
import org.apache.hadoop.mapreduce.lib.partition.TotalOrderPartitioner;

/** Sorts records by their keys, into parts whose bounds come from a sample. */
final class Terasort extends Mapper<LongWritable, BytesWritable, Text, Text> {
  private static final int RECORD = 100;
  private static final int KEY = 10;
  private static final int SAMPLES = 2000;

  private final Text key = new Text();
  private final Text rest = new Text();

  static void describe(Job job, Path input) throws IOException {
    Configuration conf = job.getConfiguration();
    job.setInputFormatClass(FixedLengthInputFormat.class);
    FixedLengthInputFormat.setRecordLength(conf, RECORD);
    job.setMapperClass(Terasort.class);
    job.setOutputKeyClass(Text.class);
    job.setOutputValueClass(Text.class);
    // An empty setting would be dropped on the way to the tasks. This one expands to nothing.
    conf.set(TextOutputFormat.SEPARATOR, "${env.NO_SEPARATOR:-}");

    Path bounds = new Path(conf.get("hadoop.tmp.dir"), "bounds");
    writeBounds(conf, sample(conf, input), job.getNumReduceTasks(), bounds);
    job.setPartitionerClass(TotalOrderPartitioner.class);
    TotalOrderPartitioner.setPartitionFile(conf, bounds);
  }

  /** Returns the keys of evenly spaced records, sorted. */
  private static Text[] sample(Configuration conf, Path input) throws IOException {
    FileSystem files = input.getFileSystem(conf);
    long records = files.getFileStatus(input).getLen() / RECORD;
    Text[] keys = new Text[SAMPLES];
    byte[] bytes = new byte[KEY];
    try (FSDataInputStream in = files.open(input, RECORD)) {
      for (int i = 0; i < SAMPLES; i++) {
        in.seek(records * i / SAMPLES * RECORD);
        in.readFully(bytes);
        keys[i] = new Text(bytes);
      }
    }
    Arrays.sort(keys);
    return keys;
  }

  private static void writeBounds(Configuration conf, Text[] sample, int parts, Path file)
      throws IOException {
    try (SequenceFile.Writer out =
        SequenceFile.createWriter(
            conf,
            SequenceFile.Writer.file(file),
            SequenceFile.Writer.keyClass(Text.class),
            SequenceFile.Writer.valueClass(NullWritable.class))) {
      for (int part = 1; part < parts; part++) {
        out.append(sample[sample.length * part / parts], NullWritable.get());
      }
    }
  }

  @Override
  protected void map(LongWritable offset, BytesWritable record, Context out)
      throws IOException, InterruptedException {
    key.set(record.getBytes(), 0, KEY);
    rest.set(record.getBytes(), KEY, RECORD - KEY - 1); // The output format ends the line.
    out.write(key, rest);
  }
}
