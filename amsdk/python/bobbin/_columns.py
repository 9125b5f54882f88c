"""Turns records into blocks of columns, and back. Every loop over values here runs in C, and the host does the rest."""

import struct
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from itertools import accumulate, chain, compress, islice, pairwise, repeat
from operator import add, floordiv, is_not, itemgetter, methodcaller, sub
from typing import Any, cast

from bobbin._graph import Kind
from bobbin._host import decode, encode
from bobbin._shape import Shape

_NUMBER = struct.Struct("<Q")
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=timezone.utc), timedelta(microseconds=1)
_DAYS_BEFORE_1970 = _EPOCH.toordinal()
_CODES = {Kind.INT: "q", Kind.UINT: "Q", Kind.FLOAT: "d", Kind.DATE: "i", Kind.TIME: "q"}


def pack(count: int, buffers: Iterable[Any]) -> bytes:
    parts = [_NUMBER.pack(count)]
    for buffer in buffers:
        size = memoryview(buffer).nbytes
        parts += _NUMBER.pack(size), buffer, bytes(-size % 8)
    return b"".join(parts)


def unpack(block: bytes) -> tuple[int, Iterator[memoryview]]:
    def buffers() -> Iterator[memoryview]:
        view, start = memoryview(block), 2 * _NUMBER.size
        while start <= len(block):
            (size,) = _NUMBER.unpack_from(block, start - _NUMBER.size)
            yield view[start : start + size]
            start += size + -size % 8 + _NUMBER.size

    return _NUMBER.unpack_from(block)[0], buffers()


class Mismatch(TypeError):
    """A value that does not have the type of its dataset."""


def put(shape: Shape, values: Sequence[Any], buffers: list[Any], name: str) -> None:
    """Adds the buffers of a column. Messages call it by name."""
    if shape.optional:
        present = bytes(map(is_not, values, repeat(None)))
        buffers.append(present if 0 in present else b"")
        values = list(compress(values, present))
    elif shape.nullable:
        buffers.append(b"")
    try:
        inner = _put_own(shape, values, buffers)
    except (TypeError, AttributeError, OverflowError, ValueError):
        wrong = next((value for value in values if not _fits(shape, value)), values)
        wanted = f"a tuple of {len(shape.members)}" if shape.type is tuple else shape.type.__name__
        raise Mismatch(f"{name} must be {wanted}{' of 64 bits' * (shape.type is int)}, and is {wrong!r:.200}") from None
    for i, (member, column) in enumerate(zip(shape.members, inner, strict=True)):
        part = f"part {i + 1}" if shape.kind == Kind.STRUCT else "an element"
        put(member.shape, column, buffers, f"{f'the field {member.name}' if member.name else part} of {name}")


def _fits(shape: Shape, value: Any) -> bool:
    try:
        _put_own(shape, [value], [])
    except (TypeError, AttributeError, OverflowError, ValueError):
        return False
    return True


def _require(values: Iterable[Any], wanted: Any, unwanted: Any = ()) -> None:
    if not all(issubclass(cls, wanted) and not issubclass(cls, unwanted) for cls in set(map(type, values))):
        raise TypeError


def _put_own(shape: Shape, values: Sequence[Any], buffers: list[Any]) -> list[list[Any]]:
    """Adds the buffers that a column has itself, and returns the columns inside it."""
    match shape.kind:
        case Kind.STRUCT:
            if shape.type is tuple:
                _require(values, (tuple, list))
                if set(map(len, values)) - {len(shape.members)}:
                    raise TypeError
            return [list(map(member.get, values)) for member in shape.members]
        case Kind.LIST:
            _require(values, Iterable, (str, bytes, Mapping))
            buffers.append(array("I", map(len, values)))
            return [list(chain.from_iterable(values))]
        case Kind.MAP:
            buffers.append(array("I", map(len, values)))
            return [list(chain.from_iterable(map(methodcaller(part), values))) for part in ("keys", "values")]
        case Kind.STRING:
            _put_texts(encode("\0".join([*values, ""])), len(values), map(encode, values), buffers)
        case Kind.BYTES:
            _put_texts(b"\0".join([*values, b""]), len(values), values, buffers)
        case Kind.DECIMAL:
            _require(values, (Decimal, int), bool)
            buffers += b"", "\0".join([*map(str, values), ""]).encode()
        case Kind.BOOL:
            if set(values) - {True, False}:
                raise TypeError
            buffers.append(bytes(map(bool, values)))
        case Kind.DATE:
            _require(values, date, datetime)
            buffers.append(array("i", map(sub, map(date.toordinal, values), repeat(_DAYS_BEFORE_1970))))
        case Kind.TIME:
            instants = [value if value.tzinfo else value.replace(tzinfo=timezone.utc) for value in values]
            buffers.append(array("q", map(floordiv, map(sub, instants, repeat(_EPOCH)), repeat(_MICROSECOND))))
        case _:
            buffers.append(array(_CODES[shape.kind], values))
    return []


def _put_texts(joined: bytes, count: int, each: Iterable[bytes], buffers: list[Any]) -> None:
    """A zero byte follows each text. Their lengths are needed only if one holds such a byte."""
    buffers += b"" if joined.count(0) == count else array("I", map(len, each)), joined


def take(shape: Shape, count: int, buffers: Iterator[memoryview]) -> list[Any]:
    """Returns the values of the next column."""
    present = bytes(next(buffers)) if shape.nullable else b""
    values = _take_present(shape, count - present.count(0), buffers)
    if not present:
        return values
    following = iter(values).__next__
    absent: Callable[[], Any] = shape.absent or (type(None) if shape.optional else shape.type)
    return [following() if flag else absent() for flag in present]


def _take_present(shape: Shape, count: int, buffers: Iterator[memoryview]) -> list[Any]:
    match shape.kind:
        case Kind.STRUCT:
            return (
                list(shape.build([take(part, count, buffers) for part in shape.parts()]))
                if shape.members
                else [()] * count
            )
        case Kind.LIST | Kind.MAP:
            lengths = next(buffers).cast("I")
            inner = [take(part, sum(lengths), buffers) for part in shape.parts()]
            elements = iter(inner[0]) if shape.kind == Kind.LIST else zip(*inner, strict=True)
            return list(map(shape.type, map(islice, repeat(elements), lengths)))
        case Kind.STRING | Kind.BYTES | Kind.DECIMAL:
            return _take_texts(shape.kind, next(buffers), next(buffers))
        case Kind.BOOL:
            return list(map(bool, next(buffers)))
    numbers = array(_CODES[shape.kind], bytes(next(buffers))).tolist()
    if shape.kind == Kind.DATE:
        return list(map(date.fromordinal, map(add, numbers, repeat(_DAYS_BEFORE_1970))))
    if shape.kind == Kind.TIME:
        return list(map(_EPOCH.__add__, map(_MICROSECOND.__mul__, numbers)))
    return numbers


def _take_texts(kind: Kind, lengths: memoryview, data: memoryview) -> list[Any]:
    texts: list[Any]
    if lengths:
        bounds = pairwise(accumulate(map(add, lengths.cast("I"), repeat(1)), initial=0))
        convert: Callable[[memoryview], Any] = bytes if kind == Kind.BYTES else decode
        texts = [convert(data[start : end - 1]) for start, end in bounds]
    else:
        texts = bytes(data).split(b"\0") if kind == Kind.BYTES else decode(data).split("\0")
        texts.pop()
    return list(map(Decimal, cast(list[str], texts))) if kind == Kind.DECIMAL else texts


def firsts(pairs: Iterable[Any]) -> Iterator[Any]:
    return map(itemgetter(0), pairs)


def seconds(pairs: Iterable[Any]) -> Iterator[Any]:
    return map(itemgetter(1), pairs)
