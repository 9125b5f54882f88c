from dataclasses import dataclass, replace
from decimal import Decimal

import polars
import pytest
from test_steps import SAMPLES, Everything

from bobbin import testing


@pytest.mark.parametrize("form", ["arrow", "pandas", "polars"])
def test_every_type_passes_through(form):
    rows, seen = [SAMPLES[0], replace(SAMPLES[1], text="a\0é", price=Decimal("-1.25"))], []

    def job(job):
        made = job.range(2).map(rows.__getitem__, returns=Everything)
        passed = made.map_batches(lambda table: table, returns=Everything, form=form)
        passed.map(lambda row: seen.append(row) or 0, returns=int).write_tsv(job.output())

    testing.run(job)
    assert seen == rows


@dataclass
class Sale:
    shop: str
    items: int | None


@dataclass
class Takings:
    shop: str
    items: int


SALES = f"shop,items\na,1\nb,{2**62 + 1}\na,\na,2\n"


def takings(change, form, text=SALES):
    def job(job):
        job.input().read_csv(Sale).map_batches(change, returns=Takings, form=form).write_tsv(job.output())

    return testing.run(job, input=text).output


@pytest.mark.parametrize(
    ("form", "change"),
    [
        ("pandas", lambda frame: frame.groupby("shop").sum()),
        ("polars", lambda frame: frame.group_by("shop").agg(polars.col("items").sum()).sort("shop")),
        ("arrow", lambda table: table.group_by("shop").aggregate([("items", "sum")]).rename_columns(["shop", "items"])),
    ],
)
def test_a_function_may_return_other_rows(form, change):
    assert takings(change, form) == f"a\t3\nb\t{2**62 + 1}\n"


def test_the_last_rows_reach_the_steps_that_follow():
    def job(job):
        rows = job.input().read_csv(Sale).map_batches(lambda table: table, returns=Sale)
        rows.filter(lambda sale: sale.items).key_by("shop").count().write_tsv(job.output())

    assert testing.run(job, input=SALES).output == "a\t2\nb\t1\n"


def test_numpy_keeps_nulls_and_large_integers():
    def job(job):
        job.input().read_csv(Sale).map_batches(dict, returns=Sale, form="numpy").write_csv(job.output())

    assert testing.run(job, input=SALES).output == SALES


def test_numpy_arrays_of_many_rows():
    text = "shop,items\n" + "".join(f"s{n},{n}\n" for n in range(300_000))
    doubled = takings(lambda arrays: {"shop": arrays["shop"], "items": 2 * arrays["items"]}, "numpy", text)
    assert doubled == "".join(f"s{n}\t{2 * n}\n" for n in range(300_000))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame, "the column items .* has nulls"),
        (lambda frame: None, "returned None"),
        (lambda frame: frame[["shop"]], r"lack \['items'\]"),
        (lambda frame: frame.assign(items=0.5), "the column items .* must be int, and is double"),
        (lambda frame: frame["absent"], "(?s)KeyError.*test_batches.py.*input: input"),
    ],
)
def test_a_wrong_result_is_named(change, message):
    with pytest.raises(testing.JobError, match=message):
        takings(change, "pandas")
