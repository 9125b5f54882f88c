"""Jobs for Bobbin. A job is a `main.py` that calls `bobbin.main` with a function that connects steps.

    @dataclass
    class Sale:
        item: str
        price: Decimal

    def revenue(sale: Sale) -> tuple[str, Decimal]:
        return sale.item, sale.price

    def totals(job: bobbin.Job) -> None:
        job.input().read_parquet(Sale).map(revenue).sum().write_csv(job.output())

Bobbin calls that function once to learn the steps, and then once for every task, so it must connect the same steps
each time. The job's functions run in CPython. Bobbin itself reads, joins, aggregates, sorts and writes, and learns the
types of the records from the functions' annotations.
"""

from bobbin import agg
from bobbin._dataset import Condition, Dataset
from bobbin._files import Input, Output
from bobbin._job import Counter, Job, main
from bobbin._shape import Column, Desc
from bobbin._sides import Side, Table

__all__ = [
    "Column",
    "Condition",
    "Counter",
    "Dataset",
    "Desc",
    "Input",
    "Job",
    "Output",
    "Side",
    "Table",
    "agg",
    "main",
]
