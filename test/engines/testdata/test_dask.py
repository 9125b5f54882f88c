import time
import urllib.request

import pytest
from distributed import Client, get_worker

from bobbin.client import ConnectError
from bobbin.dask import BobbinCluster


def eventually(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def running(cluster):
    return [c for c in cluster.application.report().containers if c.started and not c.ended]


def test_a_cluster_scales_recovers_and_ends():
    with BobbinCluster(n_workers=2, memory="512MiB", cpu=1) as cluster, cluster.get_client() as client:
        client.wait_for_workers(2)
        assert cluster.scheduler_address.startswith("tls://")
        with pytest.raises((OSError, RuntimeError, TypeError)):
            Client(cluster.scheduler_address, timeout=2, set_as_default=False)
        assert urllib.request.urlopen(cluster.dashboard_link).status == 200
        assert cluster.application.report().tracking_url == cluster.dashboard_link
        assert client.submit(lambda: __import__("yaml").safe_load("[1]")).result() == [1]

        kept = client.scatter(["only here"], workers=[1])[0]
        cluster.scale(1)
        eventually(lambda: len(running(cluster)) == 1)
        assert kept.result() == "only here"
        cluster.scale(2)
        client.wait_for_workers(2)
        cluster.retire(0)  # as on a warning
        eventually(lambda: len(cluster.application.report().containers) >= 4 and len(running(cluster)) == 2)
        client.wait_for_workers(2)
        assert kept.result() == "only here"

        assert any(
            "Start worker at" in text for name, text in cluster.get_logs().items() if name.startswith("container_")
        )

        cluster.adapt(minimum=0, maximum=2, interval="200ms")
        del kept
        eventually(lambda: not running(cluster))
        assert client.submit(lambda: get_worker().state.nthreads).result() == 1
    cluster.application.wait()


def test_a_worker_that_is_too_large_is_refused_at_once():
    with pytest.raises(ConnectError, match="TiB"):
        BobbinCluster(1, memory="1TiB")


def test_workers_that_cannot_start_end_the_cluster():
    cluster = BobbinCluster(1, memory="512MiB", worker_options={"no_such_option": 1, "nthreads": "many"})
    with cluster, pytest.raises(RuntimeError, match="failed as they started"):
        cluster.wait_for_workers(1)
