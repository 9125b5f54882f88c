import hashlib
import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

from connectrpc.code import Code
from connectrpc.errors import ConnectError
from pyqwest import SyncClient

from bobbin.client._application import Application
from bobbin.client._link import ANYWHERE, ClientFile, Daemon
from bobbin.proto.bobbin.v1.client_connect import ClientServiceClientSync
from bobbin.proto.bobbin.v1.client_pb import RunJobRequest, Submission, SubmitApplicationRequest
from bobbin.proto.bobbin.v1.job_pb import Job, JobOption, JobUpload

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]
# A mapping names the job's inputs, and anything else is its main input.
Inputs = Paths | Mapping[str, Paths]


class Client:
    """One user's way to one cluster. `cluster` is a client file, and defaults to the one in BOBBIN_CLUSTER."""

    def __init__(self, cluster: PathLike | None = None) -> None:
        self.file = ClientFile.load(cluster)
        self.manager = Daemon(self.file.addresses, self.file.ca, "resourcemanager.bobbin", lambda: self.file.token)
        #: The generated stub, for any other call. It tries only once: wrap a call in `manager.persist` to repeat it.
        self.service = ClientServiceClientSync(ANYWHERE, http_client=SyncClient(self.manager), send_compression=None)

    def run(
        self,
        bundle: PathLike,
        *,
        inputs: Inputs = (),
        uploads: Inputs = (),
        output: PathLike | None = None,
        files: Paths = (),
        params: Mapping[str, object] | None = None,
        **options: object,
    ) -> Application:
        """Starts a job, as `bobbin run --detach` does.

        `bundle` is a file from `bobbin build`, or the name of one on the cluster. `inputs` and `output` are URLs or
        paths on the nodes. `uploads` are inputs on this machine, and `files` go from here to every task. Without an
        output, the cluster keeps the result for `Application.fetch`. Each option is a flag of `bobbin run`, such
        as `queue="etl"` or `split_size="64MiB"`.
        """
        job = Job(bundle=os.fspath(bundle))
        if Path(bundle).is_dir():
            raise ValueError(f"{bundle} is a folder: make a bundle of it with `bobbin build`")
        if Path(bundle).is_file() or not isinstance(bundle, str):
            job.bundle, job.digest = Path(bundle).stem, self.upload(bundle)
        options["input"] = [f"{name}={path}" if name else path for name, path in _named(inputs)]
        options["param"] = [f"{name}={value}" for name, value in (params or {}).items()]
        for name, value in {"output": output, **options}.items():
            values = value if isinstance(value, list | tuple) else [] if value is None else [value]
            job.options += [JobOption(name=name.replace("_", "-"), value=str(each)) for each in values]
        for name, path in _named(uploads):
            job.uploads += [JobUpload(digest=self.upload(file), path=at, input=name) for at, file in _files_in(path)]
        for _, path in _named(files):
            job.uploads += [JobUpload(digest=self.upload(f), path=at, side_file=True) for at, f in _files_in(path)]
        request = RunJobRequest(request_id=secrets.token_hex(), job=job)
        report = self.manager.persist(lambda: self.service.run_job(request)).report
        return self.application(report.id if report else "")

    def submit(self, submission: Submission) -> Application:
        """Starts an application of any kind. However often the request has to be repeated, it makes one."""
        request = SubmitApplicationRequest(request_id=secrets.token_hex(), submission=submission)
        report = self.manager.persist(lambda: self.service.submit_application(request)).report
        return self.application(report.id if report else "")

    def application(self, id: str) -> Application:
        """Returns an application that was submitted in any way. Its first call fails if there is none."""
        return Application(id, self.manager, self.service)

    def has_blob(self, digest: str) -> bool:
        """Reports whether the cluster has one of your blobs, and has it kept for longer if so."""

        def ask() -> bool:
            try:
                with self.manager.open("HEAD", "/blobs/" + digest):
                    return True
            except ConnectError as error:
                if error.code == Code.UNAVAILABLE:
                    raise
                return False  # The answer to a PUT has room for any other reason.

        return self.manager.persist(ask)

    def upload(self, path: PathLike) -> str:
        """Stores a file as a blob, unless the cluster has it, and returns its digest."""
        with open(path, "rb") as file:
            digest, size = hashlib.file_digest(file, "sha256").hexdigest(), file.tell()

            def put() -> None:
                file.seek(0)
                with self.manager.open("PUT", "/blobs/" + digest, iter(lambda: file.read(1 << 20), b""), size):
                    pass

            if not self.has_blob(digest):
                self.manager.persist(put)
        return digest

    def close(self) -> None:
        self.manager.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _named(inputs: Inputs) -> Iterator[tuple[str, str]]:
    groups: Mapping[str, Paths] = inputs if isinstance(inputs, Mapping) else {"": inputs}
    for name, paths in groups.items():
        for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
            yield name, os.fspath(path)


def _files_in(name: str) -> Iterator[tuple[str, Path]]:
    """Yields a file, or each in a folder, with its path from the folder above."""
    top = Path(os.path.abspath(os.path.expanduser(name)))
    if not top.is_dir():
        yield top.name, top

    def fail(error: OSError) -> None:
        raise error

    for folder, _, names in os.walk(top, onerror=fail, followlinks=True) if top.is_dir() else ():
        for file in sorted(Path(folder, name) for name in names):
            yield file.relative_to(top.parent).as_posix(), file
