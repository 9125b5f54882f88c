import asyncio
import json
import logging
import math
import os
import shlex
import socket
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

import dask.config
from dask.utils import parse_bytes
from distributed import Scheduler, Security
from distributed.core import Status
from distributed.deploy.cluster import Cluster
from distributed.deploy.spec import ProcessInterface, SpecCluster
from distributed.utils import Log, Logs, format_dashboard_link
from protobuf import Oneof
from protobuf.wkt import Duration

from bobbin.client import Application, Client
from bobbin.dask import _environment
from bobbin.dask._master import Master
from bobbin.proto.bobbin.v1.client_pb import Submission
from bobbin.proto.bobbin.v1.launch_pb import Launch, NativePayload
from bobbin.proto.bobbin.v1.resource_pb import Resource

logger = logging.getLogger(__name__)

# What a container needs beside its worker: the nanny that restarts it, and the nanny's helper.
NANNY_BYTES = 96 << 20
LEAST_MEMORY = 256 << 20
# How long the cluster keeps the application of a process that has died.
SILENCE = Duration(seconds=300)
# The feature level of nodes that mount granted paths.
LEVEL_MOUNTS = 4
# A worker's pages have no login, and other tenants share its machine.
NO_PAGES: dict[str, Any] = {"distributed": {"worker": {"http": {"routes": []}}}}


class _Worker(ProcessInterface):
    """One name that the master keeps a container for."""

    def __init__(self, _scheduler: str, *, owner: "BobbinCluster", name: object, **_: object) -> None:
        super().__init__()
        self._owner, self._name = owner, name

    async def start(self) -> None:
        self._owner._master.add(self._name)
        await super().start()

    async def close(self) -> None:
        # SpecCluster asks for this too, but gives the name as an address, so the worker's data would be lost.
        if self._owner.status == Status.running:
            await self._owner.scheduler.retire_workers(names=[self._name], remove=False)
        self._owner._master.remove(self._name)
        await super().close()


class BobbinCluster(SpecCluster):
    """A Dask cluster whose scheduler runs in this process, and whose workers are containers of one application.

    `memory`, `cpu` and `resources` size each worker. It has a thread for each core, unless `threads` is given. The
    workers get this interpreter and its packages. `environment` may name another interpreter or a venv to send
    instead; if it is False, the workers run the nodes' own `python3`. `env` holds variables for them.

    `cluster` is a client file, and defaults to the one in BOBBIN_CLUSTER. `host` is the address at which the nodes
    reach this machine. `security` defaults to TLS with a key of this cluster's own. `worker_options` and
    `scheduler_options` go to Dask's `Nanny` and `Scheduler`, and any other argument to its `SpecCluster`.
    """

    #: The application, once the cluster has started.
    application: Application
    scheduler: Scheduler
    _master: Master

    def __init__(
        self,
        n_workers: int = 0,
        *,
        memory: str | int = "2GiB",
        cpu: float = 1,
        threads: int | None = None,
        resources: Mapping[str, int] | None = None,
        queue: str = "",
        name: str | None = None,
        environment: str | os.PathLike[str] | bool = True,
        env: Mapping[str, str] | None = None,
        cluster: str | os.PathLike[str] | None = None,
        host: str | None = None,
        security: Security | None = None,
        dashboard_address: str | None = "127.0.0.1:0",
        worker_options: Mapping[str, Any] | None = None,
        scheduler_options: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        size = Resource(memory_bytes=parse_bytes(memory), millicores=round(cpu * 1000), named=dict(resources or {}))
        if size.memory_bytes < LEAST_MEMORY or size.millicores < 1:
            raise ValueError(f"a worker needs some CPU and at least 256MiB, and it is given {cpu} and {memory}")
        self._client = Client(cluster)
        self._env, self._python = dict(env or {}), _interpreter(environment)
        self._failure = ""
        self._options = {
            "nthreads": threads or math.ceil(cpu),
            "memory_limit": size.memory_bytes - NANNY_BYTES,
            "resources": size.named,
            "death_timeout": 60,
            **(worker_options or {}),
        }
        self._submission = Submission(
            name=name or "dask",
            type="dask",
            queue=queue,
            unmanaged=True,
            master_silence=SILENCE,
            task_resource=size,
            native_tasks=True,
            host_network=True,
            min_feature_level=LEVEL_MOUNTS,
        )
        security = security or Security.temporary()
        scheduler = {
            "host": host or _address_towards(self._client.file.addresses[0]),
            "port": 0,
            "protocol": "tls" if security.require_encryption else "tcp",
            "security": security,
            "dashboard": dashboard_address is not None,
            "dashboard_address": dashboard_address or "127.0.0.1:0",
            **(scheduler_options or {}),
        }
        sizes = {"nthreads": self._options["nthreads"], "memory_limit": size.memory_bytes}
        worker = {"cls": _Worker, "options": {"owner": self, **sizes}}
        super().__init__(
            workers=dict.fromkeys(range(n_workers), worker),
            scheduler={"cls": Scheduler, "options": scheduler},
            worker=worker,
            security=security,
            name=name,
            **{"silence_logs": logging.WARNING, **kwargs},
        )

    async def _start(self) -> None:
        await super()._start()
        if hasattr(self, "_master"):
            return
        try:
            await asyncio.to_thread(self._submit)
        except BaseException:
            self.worker_spec.clear()
            await self._close()
            raise

    def _submit(self) -> None:
        self._environment = _environment.Environment([], "python3", [])
        if self._python:
            self._environment = _environment.send(self._client, self._python)
        self._submission.blobs = [digest for archive in self._environment.archives for digest in archive.digests]
        self._submission.needs = self._environment.needs
        self.application = self._client.submit(self._submission)
        size, link = self._submission.task_resource or Resource(), self.dashboard_link
        self._master = Master(self._client, self.application.id, size, self, link if link.startswith("http") else "")

    async def _close(self) -> None:
        ending = self.status in (Status.running, Status.failed)
        try:
            await super()._close()
        finally:
            if ending and hasattr(self, "_master"):
                await asyncio.to_thread(self._master.finish, self._failure)

    @property
    def dashboard_link(self) -> str:
        server: Any = self.scheduler.http_server  # Dask adds its address to it.
        return format_dashboard_link(server.address, server.port) if "dashboard" in self.scheduler.services else ""

    def _update_worker_status(self, op: str, msg: Any) -> None:
        # SpecCluster would give a worker up that stays away, but here it may be waiting for room.
        Cluster._update_worker_status(self, op, msg)

    async def _wait_for_workers(self, n_workers: int = 0, timeout: float | None = None) -> None:
        waiting = asyncio.ensure_future(super()._wait_for_workers(n_workers, timeout))
        while not waiting.done() and not self._failure:
            await asyncio.wait([waiting], timeout=0.1)
        if self._failure:
            waiting.cancel()
            raise RuntimeError(self._failure)
        waiting.result()

    async def _get_logs(self, cluster: bool = True, scheduler: bool = True, workers: Any = True) -> Logs:
        """Adds all that the containers have printed, also those that have ended."""
        running = self.status == Status.running
        logs: Logs = await super()._get_logs(cluster, scheduler and running, workers and running)
        if workers is True:
            logs.update({id: Log(text) for id, text in (await asyncio.to_thread(self.application.logs)).items()})
        return logs

    # The rest is what the master asks of its framework.

    def launch_for(self, name: object, host: str) -> Launch:
        security = self.security
        settings: dict[str, Any] = {
            "config": dask.config.merge(dask.config.config, NO_PAGES),
            "security": {"require_encryption": security.require_encryption},
            "options": {
                "scheduler_ip": self.scheduler.contact_address or self.scheduler.address,
                "name": name,
                "host": host,
                "dashboard_address": "127.0.0.1:0",
                **self._options,
            },
        }
        for key in ("tls_ca_file", "tls_worker_cert", "tls_worker_key"):
            if value := getattr(security, key):
                settings["security"][key] = value if "\n" in value else Path(value).read_text()
        script = shlex.quote(Path(__file__).with_name("_worker.py").read_text())
        command = f"exec {self._environment.command} -c {script}"
        return Launch(
            payload=Oneof[Literal["native"], NativePayload]("native", NativePayload(argv=["/bin/sh", "-c", command])),
            name=f"worker {name}",
            env=self._env,
            input=json.dumps(settings, default=str).encode(),
            archives=self._environment.archives,
            host_network=True,
            mount_granted=True,
        )

    def _call_soon(self, action: Callable[[], object]) -> None:
        if self.loop:
            self.loop.add_callback(action)

    def retire(self, name: object) -> None:
        self._call_soon(lambda: self.scheduler.retire_workers(names=[name], close_workers=True))

    def forget(self, name: object) -> None:
        async def remove() -> None:
            if address := self.scheduler.aliases.get(name):
                await self.scheduler.remove_worker(address, stimulus_id=f"container-ended-{name}", close=False)

        self._call_soon(remove)

    def fail(self, reason: str) -> None:
        logger.error("Closing the Dask cluster, because %s", reason)
        self._failure = reason
        self._call_soon(self._close)


def _interpreter(environment: str | os.PathLike[str] | bool) -> str:
    if isinstance(environment, bool):
        return sys.executable if environment else ""
    path = Path(environment).expanduser()
    return str(path / "bin" / "python" if path.is_dir() else path)


def _address_towards(url: str) -> str:
    """Returns this machine's address on the network that leads to the ResourceManager."""
    family, kind, _, _, address = socket.getaddrinfo(urlsplit(url).hostname, 9, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, kind) as route:
        route.connect(address)  # which sends nothing
        return str(route.getsockname()[0])
