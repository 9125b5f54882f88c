"""Waits on Spark while a test breaks things, and then tries paths that are granted and others."""

import os
import sys
import time

from pyspark.sql import SparkSession

home = sys.argv[1]
spark = SparkSession.builder.getOrCreate()
print("authenticated:", spark.conf.get("spark.authenticate"), flush=True)


def await_file(name):
    while not os.path.exists(f"{home}/in/{name}"):
        time.sleep(0.2)


pairs = spark.sparkContext.parallelize(range(100), 4).map(lambda n: await_file("open") or (n % 3, n))
print("sum", pairs.reduceByKey(int.__add__).values().sum())

numbers = spark.read.schema("n int").csv(f"{home}/in/numbers.txt")
numbers.write.parquet(f"{home}/out/copy")
print("copied", sorted(row.n for row in spark.read.parquet(f"{home}/out/copy").collect()))
for what, action in {
    "read other": lambda: spark.read.text(f"{home}/other/secret.txt").collect(),
    "write in": lambda: numbers.write.csv(f"{home}/in/new"),
    "write elsewhere": lambda: numbers.write.csv(f"{home}/elsewhere"),  # An executor's own /tmp would swallow it.
}.items():
    try:
        action()
    except Exception:
        print("refused", what)

print("idle", flush=True)
await_file("done")
sys.exit(3)
