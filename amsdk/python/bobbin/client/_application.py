import os
import tempfile
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from bobbin.client._link import Daemon
from bobbin.proto.bobbin.v1.client_connect import ClientServiceClientSync
from bobbin.proto.bobbin.v1.client_pb import (
    GetApplicationRequest,
    KillApplicationRequest,
    ListResultRequest,
    ReadLogRequest,
    ReleaseBlobsRequest,
    WatchApplicationRequest,
)
from bobbin.proto.bobbin.v1.log_pb import LogPage, LogRange, LogStream
from bobbin.proto.bobbin.v1.report_pb import ApplicationReport, ApplicationState
from bobbin.proto.bobbin.v1.status_pb import FinalStatus

ENDED = (ApplicationState.FINISHED, ApplicationState.FAILED, ApplicationState.KILLED)


class ApplicationFailed(Exception):
    """An application has failed, or was killed."""

    def __init__(self, report: ApplicationReport) -> None:
        super().__init__(f"{report.id} did not succeed: {report.diagnostics}")
        self.report = report


class Application:
    """An application on a cluster. `Client` makes these."""

    def __init__(self, id: str, manager: Daemon, service: ClientServiceClientSync) -> None:
        self.id, self._manager, self._service = id, manager, service

    def __repr__(self) -> str:
        return f"<Application {self.id}>"

    def report(self) -> ApplicationReport:
        """Returns all that is known of it now, its containers included."""
        request = GetApplicationRequest(application_id=self.id)
        return self._manager.persist(partial(self._service.get_application, request)).report or ApplicationReport()

    def watch(self) -> Iterator[ApplicationReport]:
        """Yields each new report, without containers, until it has ended."""
        last = ApplicationReport()
        while last.state not in ENDED:
            request = WatchApplicationRequest(application_id=self.id, version=last.version)
            report = self._manager.persist(partial(self._service.watch_application, request)).report or last
            if report.version != last.version or report.state != last.state:
                yield report
            last = report

    def wait(self) -> ApplicationReport:
        """Returns its report once it has succeeded, or raises `ApplicationFailed`."""
        for _ in self.watch():
            pass
        report = self.report()
        if report.final_status != FinalStatus.SUCCEEDED:
            raise ApplicationFailed(report)
        return report

    def kill(self, reason: str = "") -> None:
        """Starts to end it. `watch` tells when it has."""
        request = KillApplicationRequest(application_id=self.id, reason=reason)
        self._manager.persist(partial(self._service.kill_application, request))

    def log(
        self, container: str, stream: Literal["stdout", "stderr"] = "stderr", *, follow: bool = False
    ) -> Iterator[bytes]:
        """Yields what a container has written so far, or with `follow` all until it ends."""
        which = {"stdout": LogStream.STDOUT, "stderr": LogStream.STDERR}[stream]
        page = LogPage()
        while not page.complete:
            at = LogRange(container_id=container, stream=which, offset=page.next_offset, wait=follow)
            page = self._manager.persist(partial(self._service.read_log, ReadLogRequest(range=at))).page or LogPage()
            if page.data:
                yield page.data
            elif not follow:
                return

    def logs(self, stream: Literal["stdout", "stderr"] = "stderr") -> dict[str, str]:
        """Returns the text of every container that has started, by the container's id."""
        started = [container.id for container in self.report().containers if container.started]
        return {id: b"".join(self.log(id, stream)).decode(errors="replace") for id in started}

    def fetch(self, folder: str | os.PathLike[str], *, keep: bool = False) -> Path:
        """Waits for it, and puts its result in a new folder, whole or not at all.

        The cluster's copy is then removed, unless `keep` is set.
        """
        target = Path(folder).expanduser().absolute()
        if os.path.lexists(target):
            raise FileExistsError(f"{target} already exists: remove it, or name a new folder")
        report = self.wait()
        listing = self._manager.persist(partial(self._service.list_result, ListResultRequest(application_id=self.id)))
        if not listing.count and not (report.progress and report.progress.result):
            raise ValueError(f"{self.id} left nothing to download: its output is where it was told to write")
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".bobbin-download-") as staging:
            packed, unpacked = Path(staging, "zip"), Path(staging, "files")
            self._manager.persist(partial(self._download, packed))
            unpacked.mkdir()
            with zipfile.ZipFile(packed) as archive:
                archive.extractall(unpacked)
            (unpacked / "_SUCCESS").touch()
            os.sync()  # The cluster's copy is about to go.
            unpacked.rename(target)
        if not keep:
            self._manager.persist(partial(self._service.release_blobs, ReleaseBlobsRequest(application_id=self.id)))
        return target

    def _download(self, to: Path) -> None:
        with self._manager.open("GET", "/results/" + quote(self.id, safe="")) as response, to.open("wb") as file:
            file.writelines(response.content)
