"""The calls to the worker, over two pipes. `docs/guest-abi.md` describes them."""

import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import IO

BATCH = 256 << 10
"""The size past which a batch is handed over."""

INPUT = -1
"""Stands for the task's input, in place of a table's port."""

_CALL, _ANSWER, _RECORD = struct.Struct("<IiiI"), struct.Struct("<iI"), struct.Struct("<II")
_FAILED = -2


class Call(IntEnum):
    START = 0
    PARAMS = 1
    PLAN = 2
    WIRING = 3
    NEXT = 4
    FILE = 5
    SIDE_FILE = 6
    SEND = 7
    COUNT = 9
    DONE = 10
    FAIL = 11
    COLUMNS = 16
    SEND_COLUMNS = 17
    RECEIVE_COLUMNS = 18
    TO_COLUMNS = 19
    TO_RECORDS = 20


class Ended(BaseException):
    """The host wants no more of this job. It is no `Exception`, so that a job's own handlers let it pass."""

    def __init__(self, succeeded: bool = False, data: bytes = b"") -> None:
        self.succeeded, self.data = succeeded, data


class Host:
    def __init__(self, answers: IO[bytes], calls: IO[bytes]) -> None:
        self._answers, self._calls = answers, calls

    def tell(self, call: Call, data: bytes = b"", port: int = 0, layout: int = 0) -> None:
        try:
            self._calls.write(_CALL.pack(call, port, layout, len(data)))
            self._calls.write(data)
            self._calls.flush()
        except BrokenPipeError:
            raise Ended from None

    def exchange(self, call: Call, data: bytes = b"", port: int = 0, layout: int = 0) -> tuple[int, bytes]:
        self.tell(call, data, port, layout)
        header = self._answers.read(_ANSWER.size)
        if len(header) < _ANSWER.size:
            raise Ended
        result, size = _ANSWER.unpack(header)
        answer = self._answers.read(size)
        if result <= _FAILED or len(answer) < size:
            raise Ended(result < _FAILED, answer)
        return result, answer

    def ask(self, call: Call, data: bytes = b"", port: int = 0, layout: int = 0) -> bytes:
        return self.exchange(call, data, port, layout)[1]


def record(key: bytes, value: bytes) -> bytes:
    return _RECORD.pack(len(key), len(value)) + key + value


def records(batch: bytes) -> Iterator[tuple[bytes, bytes]]:
    end = 0
    while end < len(batch):
        key_size, value_size = _RECORD.unpack_from(batch, end)
        middle = end + _RECORD.size + key_size
        end = middle + value_size
        yield batch[middle - key_size : middle], batch[middle:end]


def encode(text: str) -> bytes:
    """Bytes that are not UTF-8 pass through a job's texts unchanged, as they do through the names of files."""
    return text.encode("utf-8", "surrogateescape")


def decode(data: bytes | memoryview) -> str:
    return str(data, "utf-8", "surrogateescape")
