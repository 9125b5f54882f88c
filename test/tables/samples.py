"""The tables that go between Bobbin and other engines. testdata/tables has their Go types."""

import math
import random
from collections.abc import Callable
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa

POINT = pa.struct([("x", pa.int32()), ("tags", pa.list_(pa.string()))])
Columns = dict[str, tuple[pa.DataType, list[object]]]


def table(columns: Columns) -> pa.Table:
    """Numbers the rows, and fills short columns up with nulls."""
    count = max(len(values) for _, values in columns.values())
    arrays = {name: pa.array(values + [None] * (count - len(values)), kind) for name, (kind, values) in columns.items()}
    return pa.table({"id": pa.array(range(count), pa.int64()), **arrays})


def point(x: int, tags: list[str] | None) -> dict[str, object]:
    return {"x": x, "tags": tags}


def types() -> pa.Table:
    """Every type, with its extremes, and with null and empty at every depth."""
    columns: Columns = {"flag": (pa.bool_(), [True, False])}
    for bits in (8, 16, 32, 64):
        columns[f"i{bits}"] = (pa.type_for_alias(f"int{bits}"), [-(2 ** (bits - 1)), 2 ** (bits - 1) - 1, 0, -1])
    for bits in (8, 16, 32, 64):
        columns[f"u{bits}"] = (pa.type_for_alias(f"uint{bits}"), [0, 2**bits - 1, 1])
    first, last = datetime(1, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, 23, 59, 59, 999999, UTC)
    before_1970 = datetime(1969, 12, 31, 23, 59, 59, 999000, UTC)
    wide = "9" * 28 + "." + "9" * 10
    columns |= {
        "f32": (pa.float32(), [0.0, -1.5, 65536.25]),
        "f64": (pa.float64(), [0.1, 5e-324, -1.7976931348623157e308]),
        "odd": (pa.float64(), [math.nan, math.inf, -math.inf, -0.0, 0.0]),
        "text": (pa.string(), ["", "a\0b", "é😀" * 30, "\n\"'\\"]),
        "blob": (pa.binary(), [b"", b"\0\xff", b"\xff" * 100]),
        "fixed": (pa.binary(3), [b"\0\0\0", b"\xffab"]),
        "day": (pa.date32(), [date(1, 1, 1), date(1969, 12, 31), date(2026, 3, 1), date(9999, 12, 31)]),
        "at": (pa.timestamp("us", "UTC"), [first, before_1970, last]),
        "coarse": (pa.timestamp("ms", "UTC"), [first, before_1970]),
        "short": (pa.decimal128(9, 2), [Decimal("-9999999.99"), Decimal("0.00"), Decimal("1.50")]),
        "long": (pa.decimal128(18, 0), [Decimal(10**18 - 1), Decimal(-1)]),
        "wide": (pa.decimal128(38, 10), [Decimal(wide), Decimal("-" + wide), Decimal("-1e-10"), Decimal(0)]),
        "grid": (pa.list_(pa.list_(pa.int32())), [[], [[]], [None], [[1, None], None, [], [None, 2]]]),
        "prices": (
            pa.map_(pa.string(), pa.list_(pa.decimal128(38, 3))),
            [[], [("", None)], [("a", []), ("b", [None, Decimal("1.125")])]],
        ),
        "names": (pa.map_(pa.int32(), POINT), [[(-1, None), (2, point(1, ["a"]))], []]),
        "path": (pa.list_(POINT), [[], [None], [point(1, None), point(2, []), None, point(3, ["", "b"])]]),
        "origin": (POINT, [point(0, None), point(1, []), point(2, ["a", "b"]), point(3, [""]), point(4, None)]),
        "target": (POINT, [point(0, None), None, point(2, ["z"])]),
    }
    return table(columns)


def nanos() -> pa.Table:
    return table({"at": (pa.timestamp("ns", "UTC"), [None, 0, -1, 2**63 - 1, -(2**63) + 1, 1_772_323_200_123_456_789])})


def bulk() -> pa.Table:
    """Enough rows for many pages, and for dictionaries that fill up, start late or stay empty."""
    rows, chance = range(100_000), random.Random(1)

    def path() -> object:
        tags = chance.choice([None, [], ["a"], ["b", "c", "d"]])
        return chance.choice([None, [], [None], [point(chance.randrange(1000), tags)] * chance.randrange(1, 6)])

    return table(
        {
            "few": (pa.string(), [chance.choice([None, "", "air", "rail", "a much longer word"]) for _ in rows]),
            "growing": (pa.string(), [f"{i % 7 if i < 30_000 else i:040}" for i in rows]),
            "late": (pa.int32(), [None if i < 70_000 else i % 300 for i in rows]),
            "never": (pa.string(), []),
            "flag": (pa.bool_(), [chance.random() < 0.3 for _ in rows]),
            "amount": (pa.decimal128(38, 2), [Decimal(chance.randrange(-5000, 5000)).scaleb(-2) for _ in rows]),
            "path": (pa.list_(POINT), [path() for _ in rows]),
        }
    )


def keys(names: list[object]) -> pa.Table:
    """Two rows for each name, to be partitioned by name and day."""
    days: list[object] = [date(2026, 3, 1), date(1969, 12, 31), None]
    rows = range(2 * len(names))
    return table(
        {
            "note": (pa.string(), [f"row {i}" for i in rows]),
            "name": (pa.string(), names * 2),
            "day": (pa.date32(), [days[i % len(days)] for i in rows]),
        }
    )


SAMPLES: dict[str, Callable[[], pa.Table]] = {
    "types": types,
    "types-none": lambda: types().slice(0, 0),
    "nanos": nanos,
    "bulk": bulk,
    "keys": lambda: keys(["a/b", "..", ".", "%", "%2F", "=", "a b+c", "_x", "007", "*?[{\\:#'\"", "é" * 40, None]),
    "keys-empty": lambda: keys(["", "a"]),
    "keys-null-words": lambda: keys(["__HIVE_DEFAULT_PARTITION__", "NULL", "null", None]),
}
