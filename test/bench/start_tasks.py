"""Runs a program many times on Ray, Dask or HyperQueue, on a cluster that is up already.

The arguments are the system, the number of cores and the program. Each line of input is a
number of runs, and is answered once all have succeeded.
"""

import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any

Starter = Callable[[int], Any]


def run(program: str, _index: int) -> None:
    subprocess.run([program], check=True)


def on_ray(cores: int, program: str) -> Starter:
    import ray

    ray.init(num_cpus=cores, include_dashboard=False, _node_ip_address="127.0.0.1", log_to_driver=False)
    task = ray.remote(run)
    return lambda count: ray.get([task.remote(program, index) for index in range(count)])


def on_dask(cores: int, program: str) -> Starter:
    from distributed import Client

    client = Client(n_workers=cores, threads_per_worker=1, dashboard_address=None, host="127.0.0.1")
    return lambda count: client.gather(client.map(run, [program] * count, range(count), pure=False))


def on_hyperqueue(cores: int, program: str) -> Starter:
    from hyperqueue import Job, LocalCluster
    from hyperqueue.cluster import WorkerConfig

    cluster = LocalCluster(worker_config=WorkerConfig(cores=cores))
    client = cluster.client()

    def start(count: int) -> Any:
        job = Job()
        for _ in range(count):
            job.program([program], stdout=None, stderr=None)
        return cluster, client.wait_for_jobs([client.submit(job)])

    return start


def main() -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # The systems print too.
    system, cores, program = sys.argv[1:]
    start = {"Ray": on_ray, "Dask": on_dask, "HyperQueue": on_hyperqueue}[system](int(cores), program)
    print("ready", file=answers)
    for line in sys.stdin:
        start(int(line))
        print("done", file=answers)


if __name__ == "__main__":
    main()
