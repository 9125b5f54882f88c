"""Counts words in PySpark. Each line of input names a text and an output, and is answered once that is written."""

import operator
import sys

from pyspark import SparkConf, SparkContext

context = SparkContext(
    conf=SparkConf().setAll([(key, value) for key, value in (a.split("=", 1) for a in sys.argv[1:])])
)
print("ready", flush=True)
for request in sys.stdin:
    source, output = request.rstrip("\n").split("\t")
    lines = context.textFile(source, context.defaultParallelism)
    counts = lines.flatMap(str.split).map(lambda word: (word, 1)).reduceByKey(operator.add)
    counts.map(lambda count: f"{count[0]}\t{count[1]}").saveAsTextFile(output)
    print("done", flush=True)
