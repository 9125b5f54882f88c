"""Connections to a cluster's daemons, as a client file describes them."""

import contextlib
import json
import os
import random
import socket
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import yaml
from connectrpc.code import Code
from connectrpc.errors import ConnectError
from pyqwest import Proxy, ReadError, StreamError, SyncClient, SyncHTTPTransport, SyncRequest, SyncResponse, WriteError

T = TypeVar("T")

# A cluster that has never answered is more likely misnamed or stopped than restarting, so it gets less time.
FIRST_CONTACT_SECONDS = 5
OUTAGE_SECONDS = 15 * 60
SILENCE_SECONDS = 60  # longer than a long poll

# The stubs of a daemon take this address, and its transport puts in the real one.
ANYWHERE = "https://daemon"


@dataclass(frozen=True)
class ClientFile:
    addresses: list[str]
    ca: str
    token: str = field(repr=False)

    @staticmethod
    def load(path: str | os.PathLike[str] | None) -> "ClientFile":
        path = path or os.environ.get("BOBBIN_CLUSTER")
        if not path:
            raise ValueError("no cluster is named: set BOBBIN_CLUSTER to a client file, or pass its path")
        try:
            fields = yaml.safe_load(Path(path).expanduser().read_bytes())
        except yaml.MarkedYAMLError as error:  # Its own message quotes the line, which may hold the token.
            place = f" near line {error.problem_mark.line + 1}" if error.problem_mark else ""
            raise ValueError(f"{path} is no client file: it is not valid YAML{place}") from None
        if not isinstance(fields, dict) or not isinstance(fields.get("addresses"), list) or not fields.get("token"):
            raise ValueError(f"{path} is no client file: it needs a list of addresses and a token")
        return ClientFile(fields["addresses"], fields.get("ca") or "", str(fields["token"]))


class Daemon:
    """A transport to whichever of some addresses answers as the daemon with that name in its certificate."""

    def __init__(self, addresses: list[str], ca: str, name: str, token: Callable[[], str]) -> None:
        self.addresses, self._ca, self._name, self._token = list(addresses), ca, name, token
        self._route: tuple[str, SyncHTTPTransport] | None = None
        self.answered = False

    def _connect(self) -> tuple[str, SyncHTTPTransport]:
        address = urlsplit(self.addresses[0])
        options: dict[str, Any] = {"read_timeout": SILENCE_SECONDS, "connect_timeout": 5, "follow_redirects": False}
        if not self._ca:
            return f"https://{address.netloc}", SyncHTTPTransport(tls_include_system_certs=True, **options)
        found = {str(info[4][0]) for info in socket.getaddrinfo(address.hostname, None, type=socket.SOCK_STREAM)}
        direct = Proxy("http://unused", no_proxy="*")  # A proxy could not look the made-up name up.
        transport = SyncHTTPTransport(
            tls_ca_cert=self._ca.encode(), dns_overrides={self._name: sorted(found)}, proxy=direct, **options
        )
        return f"https://{self._name}:{address.port or 443}", transport

    def execute_sync(self, request: SyncRequest) -> SyncResponse:
        request.headers["Authorization"] = "Bearer " + self._token()
        tried = self.addresses[0]
        try:
            origin, transport = self._route = self._route or self._connect()
            url = origin + request.url.removeprefix(ANYWHERE)
            response = transport.execute_sync(SyncRequest(request.method, url, request.headers, request.content))
            self.answered = True
            if "Bobbin-Standby" not in response.headers and "Retry-After" not in response.headers:
                return response
            response.close()
            if "Retry-After" in response.headers and "Bobbin-Standby" not in response.headers:
                raise ConnectError(Code.UNAVAILABLE, f"{tried} is busy")
            cause = "it is a standby"
        except (OSError, ReadError, WriteError, StreamError) as error:
            cause = str(error)
        if self.addresses[0] == tried:
            self.addresses, self._route = [*self.addresses[1:], tried], None
        raise ConnectError(Code.UNAVAILABLE, f"cannot reach {tried}: {cause}")

    def persist(self, call: Callable[[], T], patience: float = OUTAGE_SECONDS) -> T:
        """Repeats a call until it is answered or refused."""
        began, pause = time.monotonic(), 0.01
        while True:
            try:
                return call()
            except ConnectError as error:
                passing = error.code in (Code.UNAVAILABLE, Code.DEADLINE_EXCEEDED)
                if not passing or time.monotonic() - began > (patience if self.answered else FIRST_CONTACT_SECONDS):
                    raise
            time.sleep(pause * random.uniform(0.5, 1.5))
            pause = min(2 * pause, 1)

    @contextlib.contextmanager
    def open(
        self, method: str, route: str, body: Iterator[bytes] | None = None, size: int | None = None
    ) -> Iterator[SyncResponse]:
        """Makes one plain HTTP request, and raises `ConnectError` if it is refused."""
        headers = {} if size is None else {"Content-Length": str(size)}
        with SyncClient(self).stream(method, ANYWHERE + route, headers, body) as response:
            if response.status >= 300:
                raise _refusal(response)
            yield response

    def close(self) -> None:
        if self._route:
            self._route[1].close()
        self._route = None


def _refusal(response: SyncResponse) -> ConnectError:
    try:
        fields = json.loads(b"".join(response.content))
        return ConnectError(Code(fields["code"]), fields.get("message", ""))
    except (ValueError, KeyError):  # as for HEAD, whose answer has no body
        code = {404: Code.NOT_FOUND, 503: Code.UNAVAILABLE}.get(response.status, Code.UNKNOWN)
        return ConnectError(code, f"the cluster answered with status {response.status}")
