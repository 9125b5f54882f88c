"""Adds numbers on Dask, in tasks that wait for a file."""

import os
import sys
import time

from bobbin.dask import BobbinCluster


def once_open(number, gate):
    while not os.path.exists(gate):
        time.sleep(0.2)
    return number


with BobbinCluster(6, memory="512MiB", queue="b") as cluster, cluster.get_client() as client:
    print("sum", sum(client.gather(client.map(once_open, range(100), gate=os.path.abspath(sys.argv[1] + "/open")))))
