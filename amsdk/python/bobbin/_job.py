"""A job's life: connecting its steps, running one stage, and reporting what went wrong."""

import gc
import os
import random
import struct
import sys
import traceback
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from bobbin._dataset import Dataset
from bobbin._files import Input, Output, read_range
from bobbin._flow import Graph, is_ours
from bobbin._graph import Wiring, many, numbers, text
from bobbin._host import Call, Ended, Host, decode, encode, record, records
from bobbin._task import Task


class Counter:
    """A total over all of a job's tasks, which its report shows. A task that runs twice counts once."""

    def __init__(self) -> None:
        self._total = 0

    def add(self, amount: int = 1) -> None:
        self._total += amount


class _Params(dict[str, str]):
    """Notes the names that a job asks for, which are then offered to its users."""

    MOST, LONGEST = 100, 512

    def __init__(self, given: Mapping[str, str]) -> None:
        super().__init__(given)
        self.asked: dict[str, str] = {}

    def _note(self, name: object, fallback: object = None) -> None:
        if isinstance(name, str) and name not in self.asked and len(self.asked) < self.MOST:
            self.asked[name] = str(fallback) if isinstance(fallback, str | int | float) else ""

    def __getitem__(self, name: str) -> str:
        self._note(name)
        return super().__getitem__(name)

    def __contains__(self, name: object) -> bool:
        self._note(name)
        return super().__contains__(name)

    def get(self, name: str, fallback: Any = None, /) -> Any:
        self._note(name, fallback)
        return super().get(name, fallback)

    def encode(self) -> bytes:
        pairs = ((encode(name), encode(fallback)) for name, fallback in self.asked.items())
        return many(text(name) + text(value) for name, value in pairs if max(len(name), len(value)) <= self.LONGEST)


class Job:
    """The steps that are being connected."""

    def __init__(self, task: Task) -> None:
        self._task, self._graph = task, Graph(task)
        self._counters: dict[str, Counter] = {}
        self._params = _Params({decode(name): decode(value) for name, value in records(task.host.ask(Call.PARAMS))})

    @property
    def params(self) -> Mapping[str, str]:
        """The values that were given as `--param name=value`."""
        return self._params

    def input(self, name: str = "") -> Input:
        """Returns the files that were given as `--input PATH`, or as `--input NAME=PATH`."""
        return Input(self._graph, name)

    def output(self, name: str = "") -> Output:
        """Returns the folder that was named with `--output`, or one of the given name inside it."""
        return Output(name)

    def range(self, count: int) -> Dataset[int]:
        """Returns the numbers from 0 up to but not including count, for a job that makes its own data."""
        return read_range(self._graph, count)

    def side_file(self, name: str) -> bytes:
        """Returns the contents of a file that was sent with `--file`, and fails the job if there is none."""
        return self._task.host.ask(Call.SIDE_FILE, encode(name))

    def counter(self, name: str) -> Counter:
        return self._counters.get(name) or self._counters.setdefault(name, Counter())

    @property
    def current_file(self) -> str:
        """The path of the file that the record in hand came from. After a shuffle it is empty."""
        return self._task.current_file()

    @property
    def round(self) -> int:
        """The number of a loop's running round, from 1. Outside a loop it is 0."""
        return self._task.wiring.round if self._task.wiring else 0

    def _run(self) -> None:
        task = self._task
        if task.host.exchange(Call.PLAN, self._graph.encode() + self._params.encode())[0] < 0:
            return
        task.wiring = Wiring(task.host.ask(Call.WIRING))
        for counter in self._counters.values():
            counter._total = 0  # Every task has connected the steps.
        self._graph.starts[task.wiring.start]()
        task.finish()
        if task.wiring.counts:
            totals = (record(encode(name), _with_carry(counter._total)) for name, counter in self._counters.items())
            task.host.tell(Call.COUNT, b"".join(totals))


def _with_carry(total: int) -> bytes:
    carry, rest = divmod(total + (1 << 63), 1 << 64)
    return struct.pack("<qq", rest - (1 << 63), carry)


def main(connect: Callable[[Job], object]) -> NoReturn:
    """Runs the job that connect describes, one task after another. What its modules hold lasts from task to task."""
    if os.environ.pop("BOBBIN_GUEST", "") != "1":
        print("This program is a Bobbin job. Run it with: bobbin run DIR --input PATH --output DIR", file=sys.stderr)
        sys.exit(2)
    answers, calls = 3, 4
    for descriptor in answers, calls:
        os.set_inheritable(descriptor, False)
    host = Host(os.fdopen(answers, "rb"), os.fdopen(calls, "wb"))
    # Records live for a batch, so the collector would visit each several times for nothing.
    gc.freeze()
    gc.set_threshold(100_000)
    try:
        while True:
            _seed(host.ask(Call.START))
            if error := serve(host, connect):
                traceback.print_exception(error)
                break
            gc.collect()
    except Ended:
        pass
    os._exit(1)  # The job's threads and exit handlers must not keep the worker waiting.


def _seed(seed: bytes) -> None:
    """Has a task that runs again draw the same numbers, and other tasks others."""
    random.seed(seed)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed(struct.unpack("<8I", seed))


def serve(host: Host, connect: Callable[[Job], object]) -> Exception | None:
    """Runs the job once. If that fails, it tells the host and returns the cause."""
    task = Task(host)
    try:
        job = Job(task)
        connect(job)
        job._run()
    except Exception as error:
        host.tell(Call.FAIL, _failure(error, task))
        return error
    host.tell(Call.DONE)
    return None


def _failure(error: BaseException, task: Task) -> bytes:
    """Returns a message with the traceback of the job's own code, and the innermost line of the job's folder."""
    longest, most_frames = 4 << 10, 12
    if isinstance(error.__cause__, StopIteration):  # which a generator has turned into another error
        error = error.__cause__
    folder = os.getcwd() + os.sep
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not is_ours(frame.filename)]
    own = [frame for frame in frames if frame.filename.startswith(folder)] or frames
    where = f"{os.path.basename(own[-1].filename)}:{own[-1].lineno}" if own else ""
    lines = traceback.format_exception_only(error)
    if not frames or any(cls.__module__.startswith("bobbin.") for cls in type(error).__mro__):
        lines = [str(error)] if str(error) else lines
    lines = ["".join(lines)[: longest // 4].rstrip() + "\n"]
    shown = [frame for frame in frames if frame in own or frame is frames[-1]][-most_frames:]
    if shown:
        lines += "Traceback (most recent call last):\n", *traceback.format_list(shown)
    message = "".join(lines).replace(folder, "").rstrip()
    place = task.record_in_batch()
    if place == 0 and task.file:  # as for the rows of map_batches
        where += f"\n  input: {task.file}"
    return text(message.encode(errors="backslashreplace")[:longest]) + text(where) + text("") + numbers(place)
