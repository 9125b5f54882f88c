"""Reading files, and naming the folders to write."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any, TypeVar

from bobbin._columns import take
from bobbin._dataset import Dataset
from bobbin._flow import Graph, encodes_alike
from bobbin._graph import Field, Format, Kind, Op, flags, many, numbers, schema, size, text
from bobbin._host import Call, records
from bobbin._output import Output, find_column
from bobbin._shape import NOTHING, Shape, shape_of, tuple_of
from bobbin._task import Codec, Purpose

__all__ = ["Input", "Output", "read_range"]

T = TypeVar("T")

_TESTS = {
    **dict.fromkeys(["in", "=", "=="], 0),
    **dict.fromkeys(["not in", "!=", "<>"], 1),
    **{"<": 2, "<=": 3, ">": 4, ">=": 5, "is null": 6, "is not null": 7},
}


@dataclass(frozen=True)
class _Options:
    separator: str = ""
    header: bool = True
    quotes: bool | None = None
    backslash_escapes: bool = False
    decimal_comma: bool | None = None
    repeated_headers: bool | None = None
    verbatim: bool = False
    splitting: bool = True
    zero_bytes: bool = False
    day_first: bool | None = None
    years_from: int = 0
    time_unit: timedelta = timedelta()
    time_layout: str = ""
    zones: tuple[tuple[str, timedelta], ...] = ()

    def encode(self) -> bytes:
        times = flags(self.day_first, self.day_first is False) + size(self.years_from)
        times += size(self.time_unit // timedelta(microseconds=1) * 1000) + text(self.time_layout)
        times += text("".join(f"{name}={offset // timedelta(seconds=1)} " for name, offset in self.zones))
        no_header, no_quotes = not self.header or self.verbatim, self.quotes is False or self.verbatim
        released = no_header, no_quotes, self.decimal_comma, not self.splitting, self.zero_bytes
        cells = self.quotes, self.backslash_escapes, self.verbatim
        rest = self.repeated_headers is False, self.repeated_headers, self.decimal_comma is False, any(times)
        return numbers(ord(self.separator or "\0")) + flags(*released, *cells, *rest) + (times if any(times) else b"")


class Input:
    """A set of files for a job to read. Its methods that return an Input leave this one as it is."""

    def __init__(
        self,
        graph: Graph,
        name: str,
        options: _Options | None = None,
        tests: tuple[tuple[str, str, tuple[Any, ...]], ...] = (),
    ) -> None:
        self._graph, self._name, self._options, self._tests = graph, name, options or _Options(), tests

    def options(
        self,
        *,
        separator: str | None = None,
        header: bool | None = None,
        quotes: bool | None = None,
        backslash_escapes: bool | None = None,
        decimal_comma: bool | None = None,
        repeated_headers: bool | None = None,
        verbatim: bool | None = None,
        splitting: bool | None = None,
        zero_bytes: bool | None = None,
        day_first: bool | None = None,
        years_from: int | None = None,
        time_unit: timedelta | None = None,
        time_layout: str | None = None,
        zones: Mapping[str, timedelta] | None = None,
    ) -> "Input":
        """Says how to read files that could be read in two ways. A job that meets one fails, and names the option.

        time_layout gives the spelling of dates and times, by how it writes 2006-01-02 15:04:05 in the zone -0700.
        """
        given = {name: value for name, value in locals().items() if value is not None and name != "self"}
        if zones is not None:
            given["zones"] = tuple(zones.items())
        return Input(self._graph, self._name, replace(self._options, **given), self._tests)

    def where(self, column: str, test: str, *values: Any) -> "Input":
        """Has a row read only if one of its columns passes a test. This skips whole folders and row groups.

        The tests are =, !=, <, <=, >, >=, "in", "not in", "is null" and "is not null". A null passes only "is null".
        A date, a time or a decimal may be given as a string, and the values of "in" as a list or a set.
        """
        if len(values) == 1 and isinstance(values[0], list | tuple | set | frozenset):
            values = tuple(values[0])
        test = test.lower()
        if test not in _TESTS:
            raise ValueError(f"where has no test {test!r}: use one of {', '.join(_TESTS)}")
        if not test.endswith("in") and len(values) != (not test.startswith("is")):
            raise ValueError(f"where cannot take {len(values)} values for the test {test}")
        return Input(self._graph, self._name, self._options, (*self._tests, (column, test, values)))

    def read_lines(self) -> Dataset[str]:
        """Returns the lines of text files, without their LF or CRLF."""
        return self._read("read_lines", Format.LINES, shape_of(str))

    def read_files(self) -> Dataset[tuple[str, bytes]]:
        """Returns the path and the contents of each file."""
        return self._read("read_files", Format.WHOLE_FILES, shape_of(tuple[str, bytes]))

    def read_csv(self, row: type[T]) -> Dataset[T]:
        """Returns the rows of CSV files. Each field takes the column of its name, whatever the case and spacing."""
        return self._read_table("read_csv", Format.CSV, row)

    def read_tsv(self, row: type[T]) -> Dataset[T]:
        """Is `read_csv` for files that have tabs between their columns."""
        return self._read_table("read_tsv", Format.TSV, row)

    def read_json_lines(self, row: type[T]) -> Dataset[T]:
        """Returns the objects in files that have one on each line."""
        return self._read_table("read_json_lines", Format.JSON_LINES, row)

    def read_parquet(self, row: type[T]) -> Dataset[T]:
        """Returns the rows of Parquet files. It reads only the columns that the class names."""
        return self._read_table("read_parquet", Format.PARQUET, row)

    def _read_table(self, verb: str, format: Format, row: type[T]) -> Dataset[T]:
        shape = shape_of(row)
        if shape.kind != Kind.STRUCT or shape.type is tuple or shape.optional:
            raise TypeError(f"{verb} needs a dataclass or a NamedTuple, with a field for each column to read")
        return self._read(verb, format, shape, shape.for_reading().fields())

    def _read(
        self, verb: str, format: Format, shape: Shape, columns: Iterable[Field] = (), count: int = 0
    ) -> Dataset[Any]:
        columns = list(columns)
        source = numbers(format, 0) + text(self._name) + size(count) + schema(columns) + self._options.encode()
        source += many(self._condition(shape, columns, *test) for test in self._tests)
        flow, stored = self._graph.add(self._graph.step(verb), shape, Op.READ, source), shape.for_reading()
        # Only Python can put a default in the place of a null.
        build = None if encodes_alike(stored, shape) else partial(take, stored)
        return Dataset(flow.starts(lambda: flow.task.read(Codec(stored), flow.consumer, build)))

    def _condition(self, row: Shape, columns: list[Field], name: str, test: str, values: tuple[Any, ...]) -> bytes:
        column = find_column(columns, next((m.shape.column.name for m in row.members if m.name == name), "") or name)
        kinds: dict[Kind, Any] = {
            Kind.STRING: str,
            Kind.BYTES: bytes,
            Kind.BOOL: bool,
            Kind.INT: int,
            Kind.FLOAT: float,
        }
        kinds |= {Kind.DATE: date, Kind.TIME: datetime, Kind.DECIMAL: Decimal}
        encoded: list[bytes] = []
        if values:
            if columns[column].kind not in kinds:
                raise TypeError(f"where can test {name} only for null")
            cls, task = kinds[columns[column].kind], self._graph.task
            codec = Codec(tuple_of(shape_of(cls), NOTHING), Purpose.MATCHED)
            block = codec.encode([(_literal(cls, value), ()) for value in values])
            encoded = sorted(
                key for key, _ in records(task.host.ask(Call.TO_RECORDS, block, 0, task.layout(codec.declaration())))
            )
        return numbers(column, _TESTS[test]) + many(map(text, encoded))


def _literal(cls: Any, value: Any) -> Any:
    if cls is Decimal and isinstance(value, str | float):
        return Decimal(str(value))
    if cls is datetime and type(value) is date:
        return datetime.combine(value, datetime.min.time())
    return (
        cls.fromisoformat(value.replace("Z", "+00:00")) if cls in (date, datetime) and isinstance(value, str) else value
    )


def read_range(graph: Graph, count: int) -> Dataset[int]:
    return Input(graph, "")._read("range", Format.RANGE, shape_of(int), count=count)
