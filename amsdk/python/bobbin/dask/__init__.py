"""Dask on Bobbin. This needs the package's extra `dask`, and Python 3.11.

with BobbinCluster(n_workers=2, memory="512MiB", cpu=1) as cluster, cluster.get_client() as client:
    print(client.submit(sum, [1, 2]).result())
"""

from bobbin.dask._cluster import BobbinCluster

__all__ = ["BobbinCluster"]
