import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, timezone
from decimal import Decimal
from typing import Annotated, NamedTuple

import pytest

import bobbin
from bobbin import Column, Desc, agg, testing


class Place(NamedTuple):
    city: str
    zip: int | None


@dataclass
class Everything:
    text: str
    data: bytes
    flag: bool
    number: int | None
    real: float
    price: Decimal
    day: date
    at: datetime
    tags: list[str | None]
    props: dict[str, list[int]]
    place: Place | None


EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
SAMPLES = [
    Everything("", b"", False, None, -0.5, Decimal("0.00"), date.min, EPOCH, [], {}, None),
    Everything(
        "a\0b\udce9", b"\0\xff", True, -(2**63), math.inf, Decimal("-" + "9" * 38), date.max,
        datetime(1969, 12, 31, 23, 59, 59, 1, timezone.utc), ["", None, "\0"], {"b": [1], "a": []}, Place("é", None),
    ),
]  # fmt: skip


def after_a_shuffle(values, cls):
    seen = []

    def job(job):
        pairs = job.range(len(values)).map(lambda i: (values[i], i), returns=tuple[cls, int])
        pairs.sort().map(lambda pair: seen.append(pair[0]) or 0, returns=int).write_tsv(job.output())

    testing.run(job)
    return seen


def test_every_type_comes_back_from_a_shuffle():
    seen = []

    def job(job):
        pairs = job.range(2).map(lambda i: (i, SAMPLES[i]), returns=tuple[int, Everything])
        pairs.reduce(lambda _, values: seen.extend(values) or [], returns=int).write_tsv(job.output())

    testing.run(job)
    assert seen == SAMPLES


def test_keys_sort_field_by_field():
    keys = [("b", 1), ("a", None), ("a", 2), ("ab", 0), ("a", 7)]
    assert after_a_shuffle(keys, tuple[str, Desc[int | None]]) == [("a", 7), ("a", 2), ("a", None), ("ab", 0), ("b", 1)]


@dataclass
class Row:
    name: str
    tags: list[str] = field(default_factory=list)


def test_a_record_that_is_changed_later_keeps_its_value():
    def spread(row: Row) -> Iterator[Row]:
        for tag in "xy":
            row.tags.append(tag)
            yield row

    def job(job):
        rows = job.input().read_json_lines(Row)
        rows.flat_map(spread).write_json_lines(job.output("spread"))
        rows.map(lambda row: len(row.tags), returns=int).write_tsv(job.output("plain"))

    written = testing.run(job, input='{"name": "n"}')
    assert written.outputs["spread"] == '{"name":"n","tags":["x"]}\n{"name":"n","tags":["x","y"]}\n'
    assert written.outputs["plain"] == "0\n"


def test_post_init_does_not_run_again():
    @dataclass(kw_only=True)
    class Cents:
        amount: int

        def __post_init__(self):
            self.amount *= 100

    assert [cents.amount for cents in after_a_shuffle([Cents(amount=2)], Cents)] == [200]


def test_combine_takes_keys_and_values_that_can_change():
    def job(job):
        pairs = job.range(6).map(lambda n: (Row(str(n % 2)), [n]), returns=tuple[Row, list[int]])
        merged = pairs.combine(lambda a, b: a.extend(b) or a)
        merged.map(lambda pair: (pair[0].name, sum(pair[1])), returns=tuple[str, int]).write_tsv(job.output())

    assert testing.run(job).output == "0\t6\n1\t9\n"


class Sale(NamedTuple):
    shop: str
    total: Annotated[Decimal, Column("Amount (EUR)")]


class Takings(NamedTuple):
    total: Annotated[Decimal, agg.sum("total")]
    best: Annotated[Decimal | None, agg.max("total")]


def test_a_total_of_nothing():
    def job(job):
        job.input().where("total", ">", "5").read_csv(Sale).total(Takings).write_csv(job.output())

    assert testing.run(job, input="Shop,Amount (EUR)\na,1.50\n").output == "total,best\n0,\n"


def test_options_settle_what_could_be_read_in_two_ways():
    class Visit(NamedTuple):
        day: date

    def job(job):
        source = job.input().options(day_first=True) if job.params else job.input()
        source.read_csv(Visit).write_tsv(job.output())

    assert testing.run(job, input="day\n03/04/2026\n", params={"say": "so"}).output == "2026-04-03\n"
    with pytest.raises(testing.JobError, match=r"options\(day_first=True\)"):
        testing.run(job, input="day\n03/04/2026\n")


@dataclass
class Visitor:
    name: str
    country: str = "NZ"
    age: int | None = None


@pytest.mark.parametrize(
    ("read", "text"),
    [("read_csv", "name\na\n"), ("read_csv", "name,country,age\na,,\n"), ("read_json_lines", '{"name": "a"}')],
)
def test_a_default_stands_for_what_a_file_lacks(read, text):
    written = testing.run(lambda job: getattr(job.input(), read)(Visitor).write_tsv(job.output()), input=text)
    assert written.output == "a\tNZ\t\n"


def failure(connect, text="1\n2\nx\n4\n"):
    with pytest.raises(testing.JobError) as caught:
        testing.run(connect, input=text)
    return caught.value


def test_a_failure_names_its_line_behind_a_join_and_a_fork():
    def job(job):
        pairs = job.input().read_lines().key_by(lambda _: 0, returns=int)
        pairs.write_tsv(job.output("copy"))
        joined = pairs.join(job.range(1).key_by(int))
        joined.map(lambda result: int(result[1][0]), returns=int).write_tsv(job.output("numbers"))

    error = failure(job, "1\n2\nx\n" + "4\n" * 100)
    assert isinstance(error.__cause__, ValueError)
    assert "test_steps.py" in str(error) and "input:3 " in str(error)


def test_a_failure_after_a_shuffle_names_its_key():
    def job(job):
        groups = job.input().read_lines().key_by(str)
        groups.reduce(lambda _, values: list(map(int, values)), returns=int).write_tsv(job.output())

    assert 'key "2x"' in str(failure(job, "1\n2x\n3\n"))


def test_stop_iteration_is_a_failure_and_not_the_end():
    error = failure(
        lambda job: job.input().read_lines().map(lambda _: next(iter([])), returns=int).write_tsv(job.output())
    )
    assert "StopIteration" in str(error)


@pytest.mark.parametrize(
    ("value", "returns", "message"),
    [
        ("1", int, "must be int of 64 bits, and is '1'"),
        (2**63, int, "must be int of 64 bits"),
        (None, str, "must be str, and is None"),
        ("ab", tuple[str, str], "must be a tuple of 2"),
        ((1, 2, 3), tuple[int, int], "must be a tuple of 2"),
        (0.1, Decimal, "must be Decimal"),
        (EPOCH, date, "must be date"),
        (Row("n", "tag"), Row, "the field tags of a record must be list"),
        (1, None, "annotate its function's result"),
        (1, set[int], "has no fixed form"),
    ],
)
def test_a_wrong_type_is_named(value, returns, message):
    error = failure(
        lambda job: job.input().read_lines().map(lambda _: value, returns=returns).write_json_lines(job.output())
    )
    assert message in str(error) and "test_steps.py:" in str(error)


def test_counters_and_files():
    def job(job: bobbin.Job):
        job.counter("seen").add(100)
        lines = job.input().read_lines().filter(lambda _: job.counter("seen").add() or True)
        lines.map(lambda _: job.current_file, returns=str).write_tsv(job.output())

    written = testing.run(job, input={"a": "1\n2\n", "b": "3\n"})
    assert (written.output, written.counters) == ("a\na\nb\n", {"seen": 3})
