"""Reads and writes tables with DuckDB, pyarrow and Spark."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyspark.sql import SparkSession
from pyspark.sql.pandas.types import from_arrow_schema


@dataclass
class Place:
    """A folder of files in a format ("parquet", "csv" or "json"), which is partitioned by some columns."""

    path: Path
    format: str
    by: list[str]


class Engine(Protocol):
    def write(self, table: pa.Table, to: Place) -> None:
        """Writes Parquet, with the engine's defaults."""

    def read(self, place: Place, schema: pa.Schema) -> pa.Table:
        """Takes from the schema only the types that Parquet files do not give: those of folders and of text."""


class Arrow:
    def write(self, table: pa.Table, to: Place) -> None:
        pq.write_to_dataset(table, to.path, partition_cols=to.by)

    def read(self, place: Place, schema: pa.Schema) -> pa.Table:
        folders = ds.partitioning(pa.schema([schema.field(name) for name in place.by]), flavor="hive")
        return ds.dataset(place.path, format=place.format, partitioning=folders).to_table()


class DuckDB:
    def write(self, table: pa.Table, to: Place) -> None:
        with duckdb.connect() as db:
            db.register("sample", table)
            layout = f"PARTITION_BY ({', '.join(to.by)})" if to.by else "PER_THREAD_OUTPUT"
            db.execute(f"COPY sample TO $1 (FORMAT parquet, {layout})", [str(to.path)])

    def read(self, place: Place, schema: pa.Schema) -> pa.Table:
        with duckdb.connect() as db:
            empty = db.from_arrow(schema.empty_table())
            types = {name: str(kind) for name, kind in zip(empty.columns, empty.types, strict=True) if name in place.by}
            options = f", hive_types = {types}" if types else ""
            query = f"FROM read_{place.format}($1{options})"
            return db.sql(query, params=[f"{place.path}/**/part-*"]).to_arrow_table()


@functools.cache
def spark() -> SparkSession:
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.session.timeZone": "UTC",
    }
    return SparkSession.builder.master("local[2]").config(map=dict(settings)).getOrCreate()


class Spark:
    def write(self, table: pa.Table, to: Place) -> None:
        # Spark's own way from Arrow takes no unsigned integers.
        source = f"{to.path}.source"
        pq.write_table(table, source)
        spark().read.parquet(source).write.partitionBy(to.by).parquet(str(to.path))

    def read(self, place: Place, schema: pa.Schema) -> pa.Table:
        reader = spark().read.format(place.format).option("header", True)
        if place.by:
            reader = reader.schema(from_arrow_schema(schema))
        return reader.load(str(place.path)).toArrow()


ENGINES: dict[str, Engine] = {"pyarrow": Arrow(), "duckdb": DuckDB(), "spark": Spark()}
