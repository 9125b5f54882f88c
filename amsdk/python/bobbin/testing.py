"""Runs a job inside pytest, where a debugger and coverage work.

The job's functions run in the test's process. The program `bobbin`, which must be on PATH, does the rest in memory,
with a cluster's own readers, writers and joins. The result is that of `--reducers 1`.
"""

import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from bobbin._host import Call, Ended, Host, decode, encode, record, records
from bobbin._job import Job, serve

Files = str | bytes | Mapping[str, str | bytes]
"""The contents of one file, or those of several by their paths."""


class JobError(Exception):
    """Has the message that a cluster would report. If the job raised an exception, that is its cause."""


@dataclass
class Written:
    outputs: dict[str, str] = field(default_factory=dict)
    """The text of each output, by its name. That of the main one is empty."""
    files: dict[str, bytes] = field(default_factory=dict)
    """The outputs that are Parquet or partitioned, by their paths. They can be another run's input."""
    counters: dict[str, int] = field(default_factory=dict)
    bad_records: list[str] = field(default_factory=list)

    @property
    def output(self) -> str:
        return self.outputs.get("", "")


def run(
    connect: Callable[[Job], object],
    *,
    input: Files | None = None,
    inputs: Mapping[str, Files] | None = None,
    side_files: Mapping[str, str | bytes] | None = None,
    params: Mapping[str, str] | None = None,
    skip_bad_records: int = 0,
) -> Written:
    """Runs the job that connect describes, with what `bobbin run` would be given."""
    program = shutil.which("bobbin")
    if program is None:
        raise FileNotFoundError("testing a job needs bobbin on PATH")
    case = {
        **dict(_inputs({**({} if input is None else {"": input}), **(inputs or {})})),
        "language": "python",
        "skip-bad-records": str(skip_bad_records),
    }
    case |= {f"file/{name}": contents for name, contents in (side_files or {}).items()}
    case |= {f"param/{name}": value for name, value in (params or {}).items()}
    with subprocess.Popen([program, "test-host"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdin is not None and child.stdout is not None
        host, cause = Host(child.stdout, child.stdin), None
        try:
            host.tell(
                Call.START,
                b"".join(record(encode(k), v if isinstance(v, bytes) else encode(v)) for k, v in case.items()),
            )
            while True:
                host.ask(Call.START)
                cause = serve(host, connect)
        except Ended as end:
            if end.succeeded:
                return _parse(end.data)
            raise JobError(
                decode(end.data) or "`bobbin test-host` ended early: is it older than this package?"
            ) from cause


def _inputs(named: Mapping[str, Files]) -> Iterator[tuple[str, str | bytes]]:
    for name, files in named.items():
        if not isinstance(files, str | bytes | Mapping):
            raise TypeError(
                f"an input is a file's contents, or a dict of those by name, and not a {type(files).__name__}"
            )
        for path, contents in ({"input": files} if isinstance(files, str | bytes) else files).items():
            yield f"input/{name}/{path}", contents


def _parse(batch: bytes) -> Written:
    written = Written()
    for key, value in records(batch):
        match decode(key).split("/", 1):
            case "output", name:
                written.outputs[name] = decode(value)
            case "file", path:
                written.files[path] = value
            case "counter", name:
                written.counters[name] = int(value)
            case _:
                written.bad_records.append(decode(value))
    return written
