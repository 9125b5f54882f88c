"""Gives records to a function as tables of Apache Arrow, without making an object of each."""

from collections.abc import Callable, Iterator
from itertools import repeat
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bobbin import _columns as columns
from bobbin._flow import Flow
from bobbin._graph import Kind
from bobbin._host import BATCH, Call
from bobbin._shape import Shape
from bobbin._task import Batcher, Codec, Consumer

_MOST_GATHERED = 8 * BATCH
_TYPES = {
    Kind.STRING: pa.string(),
    Kind.BYTES: pa.binary(),
    Kind.BOOL: pa.bool_(),
    Kind.INT: pa.int64(),
    Kind.FLOAT: pa.float64(),
    Kind.DATE: pa.date32(),
    Kind.TIME: pa.timestamp("us", "UTC"),
}


def _from_polars(table: Any) -> Any:
    import polars

    return polars.from_arrow(table)


FORMS: dict[str, Callable[[Any], Any]] = {
    "arrow": lambda table: table,
    "pandas": lambda table: table.to_pandas(types_mapper=_exact_integers(table), maps_as_pydicts="strict"),
    "polars": _from_polars,
    "numpy": lambda table: {field.name: _to_numpy(table[field.name], field.nullable) for field in table.schema},
}


def _to_numpy(column: Any, nullable: bool) -> Any:
    """Numbers that may be null become a masked array. Arrow would make floats of them, with NaN for null."""
    import numpy

    if nullable and (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        return numpy.ma.array(column.fill_null(0).to_numpy(), mask=column.is_null().to_numpy())
    return column.to_numpy()


def _exact_integers(table: Any) -> Any:
    """pandas would turn integers into floats where a column has nulls, and lose the digits of large ones."""
    import pandas

    may_be_null = any(field.nullable and field.type == pa.int64() for field in table.schema)
    return {pa.int64(): pandas.Int64Dtype()}.get if may_be_null else None


class BatchStep:
    def __init__(self, source: Flow, out: Flow, change: Callable[[Any], Any], form: str) -> None:
        task = self._task = out.task
        self._source, self._out, self._to, self._change, self._form = (
            source.shape,
            out,
            out.consumer,
            change,
            FORMS[form],
        )
        self._in_layout = task.layout(Codec(source.shape).declaration(compact=False))
        self._gathered: list[bytes] = []
        self._size, self._file = 0, ""
        self._batcher = Batcher(task, Codec(source.shape), source.step, self._take_block)
        task.before_batch.append(self._batcher.flush)
        task.at_end += self._flush, self._batcher.flush

    def consumer(self) -> Consumer:
        return Consumer(self._batcher.take, self._take_encoded)

    def _take_block(self, block: bytes, layout: int) -> None:
        self._take_encoded(self._task.host.ask(Call.TO_RECORDS, block, layout=layout))

    def _take_encoded(self, batch: bytes) -> None:
        """A table never spans files, so that the job can ask which one it came from."""
        file = self._task.current_file()
        if file != self._file or self._size + len(batch) > _MOST_GATHERED:
            self._flush()
        self._gathered.append(batch)
        self._size, self._file = self._size + len(batch), file

    def _flush(self) -> None:
        if not self._gathered:
            return
        task = self._task
        block = task.host.ask(Call.TO_COLUMNS, b"".join(self._gathered), layout=self._in_layout)
        self._gathered, self._size = [], 0
        rows = _take(self._source, *columns.unpack(block))
        outer, task.places, task.file = (task.places, task.file), repeat(0), self._file
        result = self._change(self._form(pa.Table.from_batches([pa.RecordBatch.from_struct_array(rows)])))
        if result is None:
            raise columns.Mismatch(f"the function of {self._out.step} returned None in place of a table")
        self._emit(_as_table(result, self._out))
        task.places, task.file = outer

    def _emit(self, table: Any) -> None:
        task, codec = self._task, Codec(self._out.shape)
        if table.num_rows > 1 and table.nbytes + 8 * table.num_rows * table.num_columns > 4 * BATCH:
            self._emit(table.slice(0, table.num_rows // 2))
            self._emit(table.slice(table.num_rows // 2))
            return
        buffers: list[Any] = []
        for name, shape in _named(codec.shape):
            _put(shape, table[name].combine_chunks(), buffers, f"the column {name} that {self._out.step} returns")
        layout = task.layout(codec.declaration(compact=False))
        records = task.host.ask(Call.TO_RECORDS, columns.pack(table.num_rows, buffers), layout=layout)
        if self._to.take_encoded is None or len(records) > _MOST_GATHERED:
            self._to.take(
                iter(codec.decode(task.host.ask(Call.TO_COLUMNS, records, layout=task.layout(codec.declaration()))))
            )
        elif records:
            self._to.take_encoded(records)


def _named(shape: Shape) -> list[tuple[str, Shape]]:
    return [(member.name or f"_{i}", member.shape) for i, member in enumerate(shape.members, 1)]


def _entries(pairs: Any) -> list[dict[str, Any]]:
    return [{"key": key, "value": value} for key, value in dict(pairs).items()]


def _as_table(result: Any, out: Flow) -> Any:
    """A column may also be an index of pandas, as after groupby."""
    if hasattr(result, "assign"):  # Arrow would take the dicts in a DataFrame for structs.
        maps = [name for name, shape in _named(out.shape) if shape.kind == Kind.MAP and name in result]
        result = result.assign(**{name: result[name].map(_entries, na_action="ignore") for name in maps})
    table = pa.table(result)
    if missing := [name for name, _ in _named(out.shape) if name not in table.column_names]:
        raise columns.Mismatch(f"{out.step} returned the columns {table.column_names}, which lack {missing}")
    return table


def _take(shape: Shape, count: int, buffers: Iterator[memoryview]) -> Any:
    """Returns the next column of a block. Its numbers and texts stay where they are."""

    def buffer() -> Any:
        return pa.py_buffer(next(buffers))

    present = buffer() if shape.nullable else None
    present = present if present is not None and present.size and shape.optional else None
    if shape.kind == Kind.STRUCT:
        inner = [_take(part, count, buffers) for part in shape.parts()]
        fields = [
            pa.field(name, array.type, part.optional) for (name, part), array in zip(_named(shape), inner, strict=True)
        ]
        return pa.Array.from_buffers(pa.struct(fields), count, [present], children=inner)
    if shape.kind in (Kind.LIST, Kind.MAP):
        offsets = next(buffers)
        inner = [_take(part, offsets.cast("i")[count], buffers) for part in shape.parts()]
        kind = pa.list_(inner[0].type) if shape.kind == Kind.LIST else pa.map_(inner[0].type, inner[1].type)
        if shape.kind == Kind.MAP:
            inner = [pa.StructArray.from_arrays(inner, fields=[kind.key_field, kind.item_field])]
        return pa.Array.from_buffers(kind, count, [present, pa.py_buffer(offsets)], children=inner)
    kind = pa.decimal128(38, next(buffers)[0]) if shape.kind == Kind.DECIMAL else _TYPES[shape.kind]
    array = pa.Array.from_buffers(kind, count, [present, *(buffer() for _ in range(kind.num_buffers - 1))])
    array.validate(full=shape.kind == Kind.STRING)  # Arrow's texts must be UTF-8.
    return array


def _put(shape: Shape, array: Any, buffers: list[Any], name: str, needed: Any = True) -> None:
    """Adds the buffers of a column. needed marks the rows that are not inside a null struct."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if shape.kind == Kind.FLOAT and not shape.optional and array.null_count:  # pandas has one value for null and NaN.
        array = array.cast(pa.float64()).fill_null(float("nan"))
    if not shape.nullable and array.null_count and pc.any(pc.and_(array.is_null(), needed)).as_py():
        raise columns.Mismatch(f"{name} has nulls: make its type {shape.type.__name__} | None, or fill them")
    if shape.nullable:
        buffers.append(_own_buffers(array.is_valid())[0] if array.null_count else b"")
    try:
        inner = _put_own(shape, array, buffers)
    except (pa.ArrowException, KeyError, AttributeError) as error:
        raise columns.Mismatch(f"{name} must be {shape.type.__name__}, and is {array.type}: {error}") from None
    for part, column in zip(shape.parts(), inner, strict=True):
        _put(part, column, buffers, name, array.is_valid() if shape.kind == Kind.STRUCT else True)


def _put_own(shape: Shape, array: Any, buffers: list[Any]) -> list[Any]:
    if shape.kind == Kind.STRUCT:
        return [array if pa.types.is_null(array.type) else pc.struct_field(array, name) for name, _ in _named(shape)]
    if shape.kind in (Kind.LIST, Kind.MAP):
        if pa.types.is_null(array.type):
            array = pa.nulls(len(array), pa.list_(pa.null()))
        elif pa.types.is_map(array.type):
            array = array.cast(pa.list_(pa.struct([array.type.key_field, array.type.item_field])))
        ends = pc.cumulative_sum(pc.list_value_length(array).fill_null(0).cast(pa.int32()))
        buffers += _own_buffers(pa.concat_arrays([pa.array([0], pa.int32()), ends]))
        elements = array.flatten()
        if shape.kind == Kind.LIST or pa.types.is_null(elements.type):
            return [elements] * len(shape.members)
        return list(elements.flatten())
    if shape.kind == Kind.DECIMAL:
        if pa.types.is_floating(array.type) and shape.column.scale is None:
            raise pa.ArrowInvalid("a float needs a scale, as in Annotated[Decimal, Column(scale=2)]")
        scale = getattr(array.type, "scale", 0) if shape.column.scale is None else shape.column.scale
        buffers += bytes([scale]), *_own_buffers(array.cast(pa.decimal128(38, scale)))
    else:
        buffers += _own_buffers(array.cast(_TYPES[shape.kind]))
    return []


def _own_buffers(array: Any) -> list[Any]:
    """Returns those after the bitmap of nulls, without what a slice leaves out."""
    return [b"" if buffer is None else buffer for buffer in pa.concat_arrays([array]).buffers()[1:]]
