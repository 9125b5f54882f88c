"""An unmanaged master, which keeps a container running for each of a changing set of names.

It follows docs/protocol.md, and knows nothing of Dask.
"""

import contextlib
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol
from urllib.parse import urlsplit

from connectrpc.code import Code
from connectrpc.errors import ConnectError
from protobuf import Oneof
from pyqwest import SyncClient

from bobbin.client import Client
from bobbin.client._link import ANYWHERE, Daemon
from bobbin.proto.bobbin.v1 import master_pb as pb
from bobbin.proto.bobbin.v1.authority_connect import AuthorityServiceClientSync
from bobbin.proto.bobbin.v1.authority_pb import GetAuthorityRequest
from bobbin.proto.bobbin.v1.client_pb import AttachMasterRequest, GetNodeRequest
from bobbin.proto.bobbin.v1.container_connect import ContainerServiceClientSync
from bobbin.proto.bobbin.v1.container_pb import StartContainerRequest
from bobbin.proto.bobbin.v1.launch_pb import Launch
from bobbin.proto.bobbin.v1.master_connect import MasterServiceClientSync
from bobbin.proto.bobbin.v1.resource_pb import Resource
from bobbin.proto.bobbin.v1.status_pb import ContainerStatus, ExitReason, FinalStatus

# A container that fails within SHORT_LIFE_SECONDS never worked. After so many in a row, the application fails.
SHORT_LIFE_SECONDS = 20
MAX_FALSE_STARTS = 5
# How long a container that is given back has to leave, and how long a node may take to answer.
LEAVE_SECONDS = 30
NODE_SECONDS = 60
KILLED_BY_SIGNAL = 128 + 9


class Framework(Protocol):
    """What the master asks of its owner, from threads of its own."""

    def launch_for(self, name: object, host: str) -> Launch: ...

    def retire(self, name: object) -> None:
        """Has a container hand its work over and exit."""

    def forget(self, name: object) -> None:
        """Says that a container has gone. Another of the same name may follow."""

    def fail(self, reason: str) -> None: ...


@dataclass
class _Container:
    name: object
    began: float = field(default_factory=time.monotonic)
    leaving: bool = False
    released: bool = False


@dataclass
class _Session:
    id: int
    sequence: int = 0
    asks: dict[int, object] = field(default_factory=dict)  # the name that each is for
    releases: set[str] = field(default_factory=set)  # those that it has been told


class Master:
    def __init__(self, client: Client, application: str, size: Resource, framework: Framework, link: str) -> None:
        self._client, self._application, self._size = client, application, size
        self._framework, self._link = framework, link
        self._manager = Daemon(client.file.addresses, client.file.ca, "resourcemanager.bobbin", self._fresh_token)
        self._service = MasterServiceClientSync(ANYWHERE, http_client=SyncClient(self._manager), send_compression=None)
        self._token, self._renew_at = "", 0.0
        self._sender, self._launchers = ThreadPoolExecutor(1), ThreadPoolExecutor(16)

        self._lock = threading.RLock()  # guards the rest
        self._wanted: dict[object, None] = {}  # in order
        self._containers: dict[str, _Container] = {}
        self._ask_ids = itertools.count(1)
        self._false_starts = 0
        self._over = False
        self._session = self._register()
        threading.Thread(target=self._listen, name="bobbin-master", daemon=True).start()

    def add(self, name: object) -> None:
        with self._lock:
            self._wanted[name] = None
            self._send_soon()

    def remove(self, name: object) -> None:
        with self._lock:
            self._wanted.pop(name, None)
            for container in self._containers.values():
                container.released |= container.name == name
            self._send_soon()

    def finish(self, failure: str = "") -> None:
        """Ends the application, and with it every container."""
        with self._lock:
            self._over = True
        self._sender.shutdown(wait=False, cancel_futures=True)
        self._launchers.shutdown(wait=False, cancel_futures=True)
        status = FinalStatus.FAILED if failure else FinalStatus.SUCCEEDED
        request = pb.FinishApplicationRequest(status=status, diagnostics=failure[:8000])
        try:
            self._manager.persist(partial(self._service.finish_application, request), NODE_SECONDS)
        except ConnectError as error:
            if error.code not in (Code.PERMISSION_DENIED, Code.FAILED_PRECONDITION):  # It had ended already.
                raise

    def _fresh_token(self) -> str:
        if time.time() >= self._renew_at:
            answer = self._client.service.attach_master(AttachMasterRequest(application_id=self._application))
            lifetime = answer.lifetime.seconds if answer.lifetime else 0
            self._token, self._renew_at = answer.token, time.time() + lifetime / 3
        return self._token

    def _register(self) -> _Session:
        with self._lock:
            request = pb.RegisterMasterRequest(tracking_url=self._link, holding=list(self._containers))
        return _Session(self._manager.persist(partial(self._service.register_master, request)).session)

    def _listen(self) -> None:
        """Keeps one call outstanding, which is also the heartbeat."""
        cursor = 0
        try:
            while not self._over:
                request = pb.AwaitEventsRequest(session=self._session.id, cursor=cursor)
                try:
                    answer = self._manager.persist(partial(self._service.await_events, request))
                except ConnectError as error:
                    if error.code != Code.ABORTED:
                        raise
                    self._session, answer = self._register(), pb.AwaitEventsResponse()
                cursor = answer.cursor
                with self._lock:
                    for event in answer.events:
                        self._handle(event)
                    self._keep_within(answer.share)
                    self._send_soon()
        except ConnectError as error:
            self._fail(f"the cluster has ended {self._application}: {error.message}")

    def _fail(self, reason: str) -> None:
        with self._lock:
            if not self._over:
                self._over = True
                self._framework.fail(reason)

    def _handle(self, event: pb.Event) -> None:
        match event.kind:
            case Oneof(field="granted", value=pb.Grant() as grant):
                name = self._session.asks.pop(grant.ask_id, None)
                container = self._containers[grant.container_id] = _Container(name, released=name not in self._wanted)
                if not container.released and not self._over:
                    self._launchers.submit(self._launch, grant, container)
            case Oneof(field="exited", value=ContainerStatus() as status) if status.id in self._containers:
                container = self._containers.pop(status.id)
                if not container.released:
                    self._framework.forget(container.name)
                crashed = status.reason in (ExitReason.FAILED, ExitReason.OUT_OF_MEMORY)
                if crashed and status.exit_code != KILLED_BY_SIGNAL or status.reason == ExitReason.OUT_OF_MEMORY:
                    self._count_failure(container, f"{status.id} ended on {status.node}: {status.diagnostics}")
            case Oneof(field="preemption", value=pb.PreemptionWarning() as warning) if warning.deadline:
                self._dismiss(warning.container_id)

    def _count_failure(self, container: _Container, reason: str) -> None:
        never_worked = time.monotonic() - container.began < SHORT_LIFE_SECONDS and not container.leaving
        self._false_starts = self._false_starts + 1 if never_worked else 0
        if self._false_starts >= max(MAX_FALSE_STARTS, 2 * len(self._wanted)):
            self._fail(f"{self._false_starts} workers in a row failed as they started; {reason}")

    def _keep_within(self, share: Resource | None) -> None:
        """Gives back the newest containers beyond the share, but for one."""
        if share:
            allowed = min(share.memory_bytes // self._size.memory_bytes, share.millicores // self._size.millicores)
            staying = [id for id, each in self._containers.items() if not each.leaving and not each.released]
            for id in staying[max(allowed, 1) :]:
                self._dismiss(id)

    def _dismiss(self, id: str) -> None:
        container = self._containers.get(id)
        if container and not container.leaving:
            container.leaving = True
            self._framework.retire(container.name)
            overdue = threading.Timer(LEAVE_SECONDS, self._release, [container])
            overdue.daemon = True
            overdue.start()

    def _release(self, container: _Container) -> None:
        with self._lock:
            container.released = True
            self._send_soon()

    def _send_soon(self) -> None:
        if not self._over:
            self._sender.submit(self._send)

    def _send(self) -> None:
        """Tells the ResourceManager how its view differs from what is wanted."""
        with self._lock:
            session, request = self._session, pb.AllocateRequest(session=self._session.id)
            covered = {each.name for each in self._containers.values() if not each.released} | {*session.asks.values()}
            for name in self._wanted:
                if name not in covered:
                    request.asks.append(pb.Ask(id=next(self._ask_ids), count=1, resource=self._size))
                    session.asks[request.asks[-1].id] = name
            for id in [id for id, name in session.asks.items() if name not in self._wanted]:
                request.cancels.append(pb.Cancel(ask_id=id))
                del session.asks[id]
            released = {id for id, each in self._containers.items() if each.released}
            request.releases, session.releases = list(released - session.releases), released
        if not request.asks and not request.cancels and not request.releases:
            return
        request.sequence = session.sequence = session.sequence + 1
        try:
            for refusal in self._manager.persist(partial(self._service.allocate, request)).refusals:
                self._fail(f"a worker cannot run: {refusal.reason}")
        except ConnectError as error:
            if error.code != Code.ABORTED:  # The next session starts afresh.
                self._fail(error.message)

    def _launch(self, grant: pb.Grant, container: _Container) -> None:
        client = self._client
        try:
            found = client.manager.persist(partial(client.service.get_node, GetNodeRequest(name=grant.node))).node
            address = found.address if found else ""
            # Nodes show the cluster's own certificates, whatever the client file trusts.
            authority = AuthorityServiceClientSync(
                ANYWHERE, http_client=SyncClient(client.manager), send_compression=None
            )
            ca = client.manager.persist(partial(authority.get_authority, GetAuthorityRequest())).ca
            node = Daemon([address], ca, grant.node + ".node.bobbin", self._fresh_token)
            launch = self._framework.launch_for(container.name, urlsplit(address).hostname or "")
            service = ContainerServiceClientSync(ANYWHERE, http_client=SyncClient(node), send_compression=None)
            with contextlib.closing(node):
                request = StartContainerRequest(token=grant.token, launch=launch)
                node.persist(partial(service.start_container, request), NODE_SECONDS)
        except ConnectError as error:
            if error.code != Code.ALREADY_EXISTS:  # An earlier try arrived.
                with self._lock:
                    self._count_failure(container, f"launch on {grant.node}: {error.message}")
                self._release(container)
