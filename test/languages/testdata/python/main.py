"""These are the conformance jobs in Python. Each SDK has the same ones, and must write the same files."""

import operator
import os
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import reduce
from typing import Annotated, NamedTuple

import bobbin
from bobbin import Condition, Dataset, Job, agg


@dataclass
class Sale:
    id: int
    customer: int | None
    day: date
    item: str
    price: Decimal
    stars: int | None


class Customer(NamedTuple):
    id: int
    name: str


@dataclass
class Place:
    city: str
    zip: int | None


@dataclass
class Event:
    user: str
    at: datetime
    day: date
    price: Decimal
    score: float | None
    paid: bool
    tags: list[str]
    props: dict[str, float]
    place: Place


def sales(job: Job) -> Dataset[Sale]:
    return job.input("sales").read_csv(Sale)


def names(job: Job) -> Dataset[tuple[int, str]]:
    return job.input("customers").read_csv(Customer).map(lambda c: (c.id, c.name), returns=tuple[int, str])


def id_by_item(sale: Sale) -> tuple[str, int]:
    return sale.item, sale.id


def words(job: Job) -> None:
    stop, stopped = job.side_file("stop.txt").decode().split(), job.counter("stopped")

    def ones(line: str) -> Iterator[tuple[str, int]]:
        for word in line.split():
            if word in stop:
                stopped.add()
            else:
                yield word, 1

    job.input().read_lines().flat_map(ones).sum().write_tsv(job.output())


def store(job: Job) -> None:
    def tag(event: Event) -> Event:
        event.tags.append(event.place.city)
        event.at += timedelta(hours=1)
        event.price += event.price
        return event

    job.input().read_json_lines(Event).map(tag).write_parquet(job.output().partitioned_by("day"))


def load(job: Job) -> None:
    events = job.input().where("day", ">=", "2026-03-01").read_parquet(Event)
    events.filter(lambda event: event.user != "nobody").write_json_lines(job.output())


def joins(job: Job) -> None:
    def id_by_customer(sale: Sale) -> tuple[int | None, int]:
        return sale.customer, sale.id

    left = sales(job).map(id_by_customer)
    right: Dataset[tuple[int | None, str]] = names(job)
    left.join(right).write_tsv(job.output("inner"))
    left.left_join(right).write_tsv(job.output("left"))
    right.semi_join(left).write_tsv(job.output("semi"))
    left.anti_join(right).write_tsv(job.output("anti"))


@dataclass
class Summary:
    sales: Annotated[int, agg.count()]
    rated: Annotated[int, agg.count("stars")]
    buyers: Annotated[int, agg.distinct("customer")]
    revenue: Annotated[Decimal, agg.sum("price")]
    stars: Annotated[float | None, agg.mean("stars")]
    first: Annotated[date, agg.min("day")]
    dearest: Annotated[Decimal, agg.max("price")]


def aggregates(job: Job) -> None:
    some = job.input("sales").where("item", "!=", "ink").read_csv(Sale)
    some.key_by("item").aggregate(Summary).write_tsv(job.output("items"))
    some.total(Summary).write_tsv(job.output("total"))


def order(job: Job) -> None:
    all = sales(job)
    all.map(lambda s: (s.price, s.id), returns=tuple[bobbin.Desc[Decimal], int]).top_k(3).write_tsv(job.output("top"))
    all.map(id_by_item).sort().write_tsv(job.output("sorted"))
    all.map(lambda sale: sale.day, returns=date).distinct().write_tsv(job.output("days"))


def merges(job: Job) -> None:
    def digits(item: str, ids: Iterator[int]) -> Iterator[tuple[str, int]]:
        yield item, reduce(lambda digits, id: 100 * digits + id, ids)

    all = sales(job)
    ids = all.map(id_by_item)
    all.map(lambda sale: (sale.item, sale.price), returns=tuple[str, Decimal]).sum().write_tsv(job.output("sum"))
    ids.count().write_tsv(job.output("count"))
    ids.max().write_tsv(job.output("max"))
    ids.combine(operator.mul).write_tsv(job.output("product"))
    ids.reduce(digits).write_tsv(job.output("digits"))


class Average(NamedTuple):
    price: Annotated[float, agg.mean("price")]


def sides(job: Job) -> None:
    all = sales(job)
    mean, table = all.total(Average).single(), names(job).lookup()

    def buyer(sale: Sale) -> Iterator[tuple[int, str]]:
        if sale.customer is not None and sale.price > mean.value.price and (name := table.get(sale.customer)):
            yield sale.id, name

    all.using(mean, table).flat_map(buyer).write_tsv(job.output())


def loop(job: Job) -> None:
    def double(before: Dataset[int]) -> tuple[Dataset[int], Condition]:
        after = before.map(lambda n: 2 * n)
        return after, after.all(lambda n: n > 100)

    job.range(5).map(lambda n: n + 1, returns=int).repeat_until(20, double).write_tsv(job.output())


def fail(job: Job) -> None:
    def sell(sale: Sale) -> tuple[int, str]:
        if sale.id == 7:
            raise ValueError(f"cannot sell {sale.item}")
        return sale.id, sale.item

    sales(job).map(sell).write_tsv(job.output())


def misbehave(job: Job) -> None:
    fault, hoard = job.params["job"], []

    def act(sale: Sale) -> int:
        if sale.id == 7 and fault == "panic":
            return [1, 2][sale.id]
        if sale.id == 7 and fault == "exit":
            os._exit(3)
        while sale.id == 7:
            if fault == "hoard":
                hoard.append(os.urandom(1 << 20))
        return sale.id

    sales(job).map(act).write_tsv(job.output())


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (words, store, load, joins, aggregates, order, merges, sides, loop, fail)}
    bobbin.main(lambda job: jobs.get(job.params["job"], misbehave)(job))
