"""Runs the SQL of its input in DuckDB, and prints the seconds that took, without those of starting up."""

import sys
import time

import duckdb


def main() -> None:
    script = sys.stdin.read()
    with duckdb.connect() as db:
        began = time.perf_counter()
        db.execute(script)
        print(time.perf_counter() - began)


if __name__ == "__main__":
    main()
