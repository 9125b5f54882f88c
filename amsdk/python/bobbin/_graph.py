"""The graph that a job gives its host, and the wiring that it gets back, as `docs/guest-abi.md` lays them out."""

import struct
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from bobbin._host import encode


class Kind(IntEnum):
    STRING = 1
    BYTES = 2
    BOOL = 3
    UINT = 4
    INT = 5
    FLOAT = 6
    DATE = 8
    TIME = 9
    DECIMAL = 10
    LIST = 11
    MAP = 12
    STRUCT = 13


class Format(IntEnum):
    SHUFFLE = 0
    LINES = 1
    TSV = 2
    CSV = 3
    JSON_LINES = 4
    WHOLE_FILES = 6
    RANGE = 7
    PARQUET = 9


class Op(IntEnum):
    READ = 0
    STEP = 1
    PASS = 2
    EXCHANGE = 3
    WRITE = 4
    JOIN = 5
    GATHER = 6
    LOOP_START = 7
    LOOP_END = 8


class Combiner(IntEnum):
    NONE = 0
    SUM_INT = 1
    AGGREGATED = 5


class JoinKind(IntEnum):
    INNER = 1
    LEFT = 2
    SEMI = 3
    ANTI = 4


def numbers(*all: int) -> bytes:
    return struct.pack(f"<{len(all)}I", *all)


def size(n: int) -> bytes:
    return struct.pack("<q", n)


def text(value: str | bytes) -> bytes:
    data = encode(value) if isinstance(value, str) else value
    return numbers(len(data)) + data


def flags(*all: object) -> bytes:
    return numbers(sum(1 << i for i, flag in enumerate(all) if flag))


def many(items: Iterable[bytes]) -> bytes:
    all = list(items)
    return numbers(len(all)) + b"".join(all)


class Field(NamedTuple):
    path: tuple[str, ...]
    kind: Kind
    nullable: bool = False
    descending: bool = False
    precision: int = 0
    scale: int = 0
    inner: tuple["Field", ...] = ()
    optional: bool = False
    """A file may lack it."""

    @property
    def name(self) -> str:
        return ".".join(self.path)

    def encode(self) -> bytes:
        has_details = self.nullable or self.descending or self.precision or self.inner
        data = text(self.name) + numbers(self.kind, 0) + flags(self.optional, self.path, has_details)
        if self.path:
            data += many(text(name) + flags() for name in self.path)
        if has_details:
            data += flags(self.nullable, self.descending) + numbers(0, self.precision, self.scale) + schema(self.inner)
        return data


def schema(fields: Iterable[Field]) -> bytes:
    return many(field.encode() for field in fields)


def sink(
    format: Format = Format.SHUFFLE,
    *,
    output: str = "",
    combiner: Combiner = Combiner.NONE,
    by_range: bool = False,
    folders: Sequence[int] = (),
    single: bool = False,
    limit: int = 0,
    aggregates: Sequence[bytes] = (),
) -> bytes:
    head = numbers(format) + text(output) + flags(format == Format.CSV) + numbers(combiner, by_range, 0)
    return head + numbers(len(folders), *folders) + flags(single) + size(limit) + many(aggregates)


class Node:
    def __init__(self, name: str, op: Op, rest: bytes, plain: bool, drops: bool) -> None:
        self._head, self._rest = text(name) + numbers(op) + flags(plain, drops), rest
        self.inputs: list[bytes] = []

    def add_input(self, node: int, key: Iterable[Field], value: Iterable[Field], unfit: str) -> int:
        self.inputs.append(numbers(node) + schema(key) + schema(value) + text(unfit))
        return len(self.inputs) - 1

    def encode(self) -> bytes:
        return self._head + many(self.inputs) + self._rest


NONE = -1

Inlet = tuple[int, int]
"""A node, and one of its inputs. With `NONE` it stands for the records that the node works from."""


class Route(NamedTuple):
    """What becomes of the records that reach an inlet. With neither port, the node runs on them."""

    output: int
    table: int


class Wiring:
    def __init__(self, data: bytes) -> None:
        take = iter(struct.unpack(f"<{len(data) // 4}I", data)).__next__
        self.start: Inlet = take(), take() - 1
        self.routes = {(take(), take() - 1): Route(take() - 1, take() - 1) for _ in range(take())}
        self.sides: dict[int, int] = {take(): take() for _ in range(take())}
        self.round, self.counts, self.memory = take(), bool(take()), take() | take() << 32
