"""Adds numbers on Spark, in tasks that wait for a file."""

import os
import sys
import time

from pyspark import SparkContext

gate = os.path.join(sys.argv[1], "open")


def once_open(number):
    while not os.path.exists(gate):
        time.sleep(0.2)
    return number


print("sum", SparkContext().parallelize(range(100), 8).map(once_open).sum())
