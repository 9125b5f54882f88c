"""One run of the job: its input, its outputs, and where in the input it is.

Steps pass iterators, so that a chain of them runs record by record with no loop of Python's around it. Since nothing
counts the records, a failure finds its place by asking the input's iterator how many are left.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum
from itertools import islice, repeat
from operator import length_hint, sub
from typing import Any, NamedTuple

from bobbin import _columns as columns
from bobbin._graph import Field, Kind, Wiring, flags, schema
from bobbin._host import BATCH, INPUT, Call, Host, decode
from bobbin._shape import NOTHING, Shape

MOST_HELD = 4096
"""How many records a step takes from an iterator before it passes them on."""


class Purpose(Enum):
    KEPT = "a later stage takes them as they are"
    MATCHED = "equal keys must have one encoding"
    SORTED = "their order matters too"


class Codec:
    """The form of one type of record. A pair is a key and a value, and anything else is a value without a key."""

    def __init__(self, shape: Shape, purpose: Purpose = Purpose.KEPT, marked: bool = False) -> None:
        """A value that is marked ends with a boolean that is true, as those of a join do."""
        self.shape, self.purpose, self.marked = shape, purpose, marked
        self.key, self.value = shape.parts() if shape.is_pair else (NOTHING, shape)
        self.key_fields = self.key.fields(purpose == Purpose.SORTED, "key")
        self.value_fields = self.value.fields(purpose == Purpose.SORTED) + [Field(("present",), Kind.BOOL)] * marked

    def declaration(self, *, compact: bool = True, grouped: bool = False) -> bytes:
        return (
            flags(compact, self.purpose != Purpose.KEPT, grouped) + schema(self.key_fields) + schema(self.value_fields)
        )

    def encode(self, records: Sequence[Any]) -> bytes:
        buffers: list[Any] = []
        columns.put(self.shape, records, buffers, "a record")
        return columns.pack(len(records), buffers + [b"\1" * len(records)] * self.marked)

    def decode(self, block: bytes) -> list[Any]:
        return columns.take(self.shape, *columns.unpack(block))


class Consumer(NamedTuple):
    """Takes the records of a dataset, in a running task."""

    take: Callable[[Iterator[Any]], None]
    take_encoded: Callable[[bytes], None] | None = None
    """Takes a batch of records that are no pairs, which saves making objects of them."""


class Task:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.wiring: Wiring | None = None
        """Is set once the steps are connected and the host has chosen a stage."""
        self.places: Iterator[int] = repeat(0)
        """Yields, whenever it is asked, how many records of the input have been started on."""
        self.taken = 0
        """The bytes of input so far."""
        self.file: str | None = None
        # Steps are opened from the last to the first, so both lists run backwards.
        self.before_batch: list[Callable[[], None]] = []
        self.at_end: list[Callable[[], None]] = []
        self.start = self.end = 0
        """How many records came before the latest batch, and with it."""
        self._layouts: dict[bytes, int] = {}

    def running(self) -> Wiring:
        if self.wiring is None:
            raise RuntimeError("only the function of a step can use this, and not the one that connects the steps")
        return self.wiring

    def record_in_batch(self) -> int:
        return max(next(self.places) - self.start, 0)

    def current_file(self) -> str:
        if self.file is None and self.wiring is not None:
            self.file = decode(self.host.ask(Call.FILE))
        return self.file or ""

    def layout(self, declaration: bytes) -> int:
        if declaration not in self._layouts:
            self._layouts[declaration] = self.host.exchange(Call.COLUMNS, declaration)[0]
        return self._layouts[declaration]

    def next_batch(self, call: Call, layout: int = 0) -> bytes:
        for hook in reversed(self.before_batch):
            hook()
        batch = self.host.ask(call, port=INPUT, layout=layout)
        self.start, self.taken, self.file = self.end, self.taken + len(batch), None
        return batch

    def blocks(self, declaration: bytes) -> Iterator[tuple[int, Iterator[memoryview]]]:
        layout = self.layout(declaration)
        while (block := columns.unpack(self.next_batch(Call.RECEIVE_COLUMNS, layout)))[0]:
            self.end += block[0]
            yield block

    def read(
        self, codec: Codec, to: Consumer, build: Callable[[int, Iterator[memoryview]], list[Any]] | None = None
    ) -> None:
        """Passes on the whole input."""
        if to.take_encoded and not build and not codec.shape.is_pair and codec.purpose == Purpose.KEPT:
            while batch := self.next_batch(Call.NEXT):
                to.take_encoded(batch)
            return
        for count, buffers in self.blocks(codec.declaration()):
            records = iter(build(count, buffers) if build else columns.take(codec.shape, count, buffers))
            self.places = _position(records, self.end)
            to.take(records)

    def table(self, port: int, codec: Codec) -> Iterator[tuple[int, Iterator[memoryview]]]:
        """Yields all that a table has for the keys that were last sent to it."""
        layout = self.layout(codec.declaration())
        while (block := columns.unpack(self.host.ask(Call.RECEIVE_COLUMNS, port=port, layout=layout)))[0]:
            yield block

    def hold(self, records: Iterator[Any], copy: Callable[[Any], Any] | None) -> Iterator[tuple[list[Any], list[int]]]:
        """Yields some records at a time, with their places. They are copies, since their step may yet change them."""
        placed = zip(map(copy, records) if copy else records, self.places, strict=False)
        while some := list(islice(placed, MOST_HELD)):
            yield list(columns.firsts(some)), list(columns.seconds(some))

    def replay(self, records: list[Any], places: list[int], take: Callable[[Iterator[Any]], None]) -> None:
        """Passes on records that were held, so that a failure still names the place of each."""
        iterator, outer = iter(records), self.places
        self.places = map(places.__getitem__, _position(iterator, len(records) - 1))
        take(iterator)
        self.places = outer

    def finish(self) -> None:
        self.places = repeat(0)
        for hook in reversed(self.at_end):
            hook()


def _position(iterator: Iterator[Any], end: int) -> Iterator[int]:
    return map(sub, repeat(end), map(length_hint, repeat(iterator)))


class Batcher:
    """Gathers records, and encodes them in blocks of about a batch's size."""

    def __init__(self, task: Task, codec: Codec, step: str, send: Callable[[bytes, int], None]) -> None:
        self._task, self._codec, self._step, self._send = task, codec, step, send
        self._layout, self._copy = task.layout(codec.declaration()), codec.shape.copier()
        self._held: list[Any] = []
        self._most = 1

    def take(self, records: Iterator[Any]) -> None:
        if self._copy:
            records = map(self._checked_copy, records)
        while True:
            self._held += islice(records, self._most - len(self._held))
            if len(self._held) < self._most:
                return
            self.flush()

    def _checked_copy(self, record: Any) -> Any:
        try:
            return self._copy and self._copy(record)
        except (TypeError, AttributeError, IndexError):
            return record  # Encoding it says what is wrong.

    def flush(self) -> None:
        if held := self._held:
            self._held = []
            self._most = max(min(2 * self._most, MOST_HELD, BATCH * len(held) // self._encode(held)), 1)

    def _encode(self, records: list[Any]) -> int:
        try:
            block = self._codec.encode(records)
        except columns.Mismatch as mismatch:
            self._task.places = repeat(0)  # The input has moved on since.
            raise columns.Mismatch(f"{self._step}: {mismatch}") from None
        if len(block) > 4 * BATCH and len(records) > 1:
            return self._encode(records[: len(records) // 2]) + self._encode(records[len(records) // 2 :])
        self._send(block, self._layout)
        return len(block)


def writer(task: Task, codec: Codec, step: str, port: int) -> Consumer:
    batcher = Batcher(task, codec, step, lambda block, layout: task.host.tell(Call.SEND_COLUMNS, block, port, layout))
    task.at_end.append(batcher.flush)

    def take_encoded(batch: bytes) -> None:
        batcher.flush()
        task.host.tell(Call.SEND, batch, port)

    return Consumer(batcher.take, take_encoded if codec.purpose == Purpose.KEPT else None)


def pairs_with(key: Any, values: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    return zip(repeat(key), values, strict=False)
