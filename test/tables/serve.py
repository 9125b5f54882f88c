"""Answers the Go tests' requests, one line of JSON each, so that Spark starts only once."""

import functools
import json
import sys
import traceback
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from engines import ENGINES, Place
from samples import SAMPLES


@functools.cache
def sample(name: str) -> pa.Table:
    return SAMPLES[name]()


def compare(got: pa.Table, want: pa.Table) -> None:
    """Allows other types that hold the same values, since the engines' types differ."""
    assert sorted(got.column_names) == sorted(want.column_names), f"the columns are {got.column_names}"
    assert got.num_rows == want.num_rows, f"there are {got.num_rows} rows, want {want.num_rows}"
    got = got.sort_by("id")
    for field in want.schema:
        column = got[field.name].cast(field.type)
        if pa.types.is_floating(field.type) or not column.equals(want[field.name]):
            for row, (a, b) in enumerate(zip(column, want[field.name], strict=True)):
                assert repr(a) == repr(b), f"row {row} of {field.name} is {a!r}, want {b!r}"


def shape(kind: pa.DataType) -> object:
    """Describes a type without the names of lists' and maps' parts, and without what may be null."""
    if pa.types.is_map(kind):
        return {"key": shape(kind.key_type), "value": shape(kind.item_type)}
    if pa.types.is_list(kind):
        return [shape(kind.value_type)]
    if pa.types.is_struct(kind):
        return [(field.name, shape(field.type)) for field in kind]
    return str(kind)


def inspect(path: Path, want: pa.Table, codec: str) -> None:
    """Checks the files' types, codec and checksums, and that their statistics hold for their values."""
    files = sorted(path.glob("*.parquet"))
    assert files, "there are no files"
    for name in files:
        file = pq.ParquetFile(name, page_checksum_verification=True)
        got_shape, want_shape = (shape(pa.struct(schema)) for schema in (file.schema_arrow, want.schema))
        assert got_shape == want_shape, f"the types are {got_shape}, want {want_shape}"
        for number in range(file.num_row_groups):
            rows, group = file.read_row_group(number), file.metadata.row_group(number)
            for chunk in map(group.column, range(group.num_columns)):
                assert chunk.compression == codec, f"the codec is {chunk.compression}"
                if chunk.path_in_schema in rows.column_names:
                    check_statistics(chunk, rows[chunk.path_in_schema])


def check_statistics(chunk: pq.ColumnChunkMetaData, values: pa.ChunkedArray) -> None:
    stated, is_time = chunk.statistics, pa.types.is_timestamp(values.type)
    bounds = pc.min_max(values.cast(pa.int64()) if is_time else values).as_py()  # Python's times lack nanoseconds.
    assert stated.null_count == values.null_count, f"{chunk.path_in_schema} states {stated.null_count} nulls"
    problem = f"the statistics of {chunk.path_in_schema} do not cover {bounds}"
    if stated.has_min_max:
        least, greatest = (stated.min_raw, stated.max_raw) if is_time else (stated.min, stated.max)
        assert least <= bounds["min"] and bounds["max"] <= greatest, problem
    else:
        assert chunk.path_in_schema in ("odd", "blob") or bounds["min"] is None, problem


def from_json(value: Any, kind: pa.DataType) -> object:
    if value is None:
        return None
    if pa.types.is_map(kind):
        key = int if pa.types.is_integer(kind.key_type) else str
        return [(key(name), from_json(item, kind.item_type)) for name, item in value.items()]
    if pa.types.is_list(kind):
        return [from_json(item, kind.value_type) for item in value]
    if pa.types.is_struct(kind):
        return {field.name: from_json(value[field.name], field.type) for field in kind}
    if pa.types.is_temporal(kind):
        return date.fromisoformat(value) if pa.types.is_date(kind) else datetime.fromisoformat(value)
    return float(value) if pa.types.is_floating(kind) else value


def read_json(path: Path, schema: pa.Schema) -> pa.Table:
    """Reads without Parquet, and so shows a fault that Bobbin's reader and writer share."""
    lines = [line for part in path.glob("part-*") for line in part.read_bytes().splitlines()]
    rows = [from_json(json.loads(line, parse_float=Decimal), pa.struct(schema)) for line in lines]
    return pa.Table.from_pylist(rows, schema)


def answer(request: dict[str, Any]) -> None:
    place = Place(Path(request["Path"]), request["Format"], request["By"] or [])
    table = sample(request["Sample"])
    match request["Do"]:
        case "write":
            ENGINES[request["Engine"]].write(table, place)
        case "read":
            compare(ENGINES[request["Engine"]].read(place, table.schema), table)
        case "inspect":
            inspect(place.path, table, request["Codec"])
        case "parse":
            table = table.drop_columns(["odd", "blob", "fixed"])
            compare(read_json(place.path, table.schema), table)
        case unknown:
            raise ValueError(f"unknown request {unknown}")


def main() -> None:
    # Spark's JVM shares the standard output, so the answers have a descriptor of their own.
    with open(3, "w", buffering=1) as answers:
        for line in sys.stdin:
            problem = ""
            try:
                answer(json.loads(line))
            except Exception:
                problem = traceback.format_exc(limit=-2)[:3000]
            print(json.dumps(problem), file=answers)


if __name__ == "__main__":
    main()
