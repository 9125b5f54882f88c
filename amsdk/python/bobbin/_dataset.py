"""The steps of a job. The modules that this one imports do their work."""

import typing
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from operator import attrgetter
from typing import Any, Generic, Literal, NamedTuple, TypeVar, overload

from bobbin import _aggregate, _join, _reduce, agg
from bobbin._columns import seconds
from bobbin._flow import Flow, encodes_alike, union
from bobbin._graph import Combiner, Format, JoinKind, Kind, Op, numbers, sink
from bobbin._output import Output, write
from bobbin._shape import NOTHING, Shape, Unfit, annotations, shape_of, tuple_of
from bobbin._sides import Side, SideInput, Table
from bobbin._task import Codec, Purpose, pairs_with

T = TypeVar("T", covariant=True)
U = TypeVar("U")
K = TypeVar("K")
V = TypeVar("V")
R = TypeVar("R")


class Condition(NamedTuple):
    """Ends a `Dataset.repeat_until`. `Dataset.all` makes one."""

    unmet: Flow


def _result(step: str, function: Any, returns: Any, many: bool = False) -> Shape | Unfit:
    """Returns the type of what a function returns or, if that is many, of its elements."""
    try:
        if returns is None:
            function = getattr(function, "func", function)  # of a functools.partial
            returns = function if isinstance(function, type) else _annotated_result(function)
            if many and returns is not None:
                returns = next(iter(typing.get_args(returns)), None)
        if returns is None:
            raise Unfit("annotate its function's result, or give the type as in returns=tuple[str, int]")
        return shape_of(returns)
    except Unfit as unfit:
        return Unfit(f"Bobbin must know the type of the records of {step}: {unfit}")


def _annotated_result(function: Any) -> Any:
    has_own = hasattr(function, "__code__") or hasattr(function, "__wrapped__")
    return annotations(function if has_own else type(function).__call__).get("return")


class Dataset(Generic[T]):
    """Records that are spread over a job's tasks. However many steps use a dataset, it is computed once.

    Records that are written or shuffled need a known type. A step takes it from the annotation of its function's
    result, or from `returns`. A dataset of `tuple[K, V]` has a key.
    """

    def __init__(self, flow: Flow) -> None:
        self._flow, self._step = flow, flow.graph.step

    def map(self, change: Callable[[T], U], *, returns: Any = None) -> "Dataset[U]":
        """Returns what change makes of each record."""
        step = self._step("map")
        return Dataset(
            self._flow.then(step, _result(step, change, returns), lambda records: (change(r) for r in records))
        )

    def flat_map(self, expand: Callable[[T], Iterable[U]], *, returns: Any = None) -> "Dataset[U]":
        """Returns all that expand yields or returns for each record. returns is the type of one."""
        step = self._step("flat_map")
        shape = _result(step, expand, returns, many=True)
        return Dataset(self._flow.then(step, shape, lambda records: chain.from_iterable(expand(r) for r in records)))

    def filter(self, keep: Callable[[T], object]) -> "Dataset[T]":
        """Returns the records that keep accepts. `Input.where` is faster, where it will do."""
        flow = self._flow
        return Dataset(
            flow.then(self._step("filter"), flow.known, lambda records: (r for r in records if keep(r)), drops=True)
        )

    def map_batches(
        self,
        change: Callable[[Any], Any],
        *,
        returns: type[U],
        form: Literal["arrow", "pandas", "polars", "numpy"] = "arrow",
    ) -> "Dataset[U]":
        """Calls change with some thousands of rows at a time, and returns the rows of its results. It needs pyarrow.

        change gets a pyarrow Table, a DataFrame of pandas or Polars, or a dict of NumPy arrays, which are masked
        for numbers that may be None. It may return any of those,
        with a column for each field of the class `returns` and any number of rows.
        """
        from bobbin._batches import FORMS, BatchStep

        source, out = self._flow, self._flow.graph.add(self._step("map_batches"), shape_of(returns), Op.STEP)
        if any(
            shape.kind != Kind.STRUCT or shape.type is tuple or shape.optional for shape in (source.shape, out.shape)
        ):
            raise TypeError("map_batches takes and returns rows of a dataclass or a NamedTuple")
        if form not in FORMS:
            raise ValueError(f"map_batches has no form {form!r}: use one of {list(FORMS)}")
        source.feed(out, lambda _: BatchStep(source, out, change, form).consumer())
        return Dataset(out)

    @overload
    def key_by(self, key: Callable[[T], K], /, *, returns: Any = None) -> "Dataset[tuple[K, T]]": ...
    @overload
    def key_by(self, key: str, /, *more: str) -> "Dataset[tuple[Any, T]]": ...
    def key_by(self, key: Any, /, *more: str, returns: Any = None) -> "Dataset[tuple[Any, T]]":
        """Makes each record the value of a pair, whose key is a function's result, a field or a tuple of fields."""
        step, known = self._step("key_by"), self._flow.known
        if isinstance(key, str):
            keys: Shape | Unfit = _aggregate.fields_as_key(self._flow.shape, (key, *more))
            key = attrgetter(key, *more)
        else:
            keys = _result(step, key, returns)
        shape = keys if isinstance(keys, Unfit) else known if isinstance(known, Unfit) else tuple_of(keys, known)
        return Dataset(self._flow.then(step, shape, lambda records: ((key(r), r) for r in records)))

    def values(self: "Dataset[tuple[K, V]]") -> "Dataset[V]":
        """Returns the values of the pairs."""
        step, known = self._step("values"), self._flow.known
        return Dataset(self._flow.then(step, known if isinstance(known, Unfit) else self._flow.pair(step)[1], seconds))

    def union(self: "Dataset[U]", *others: "Dataset[U]") -> "Dataset[U]":
        """Returns the records of all the datasets, duplicates included, in no particular order."""
        return Dataset(union(self._step("union"), [dataset._flow for dataset in (self, *others)], []))

    def distinct(self) -> "Dataset[T]":
        """Returns each different record once."""
        return Dataset(_aggregate.distinct(self._flow, self._step("distinct")))

    def sum(self: "Dataset[tuple[K, V]]") -> "Dataset[tuple[K, V]]":
        """Returns the sum of each key's values. An int that does not fit in 64 bits fails the job."""
        step = self._step("sum")
        value = self._flow.pair(step)[1]
        if value.kind == Kind.INT and not value.optional and not value.descending:
            return Dataset(
                self._flow.through(step, Purpose.SORTED, Op.EXCHANGE, sink(combiner=Combiner.SUM_INT), plain=True)
            )
        return self._each(step, agg.sum())

    def min(self: "Dataset[tuple[K, V]]") -> "Dataset[tuple[K, V]]":
        """Returns the least of each key's values."""
        return self._each(self._step("min"), agg.min())

    def max(self: "Dataset[tuple[K, V]]") -> "Dataset[tuple[K, V]]":
        """Returns the greatest of each key's values."""
        return self._each(self._step("max"), agg.max())

    def count(self: "Dataset[tuple[K, V]]") -> "Dataset[tuple[K, int]]":
        """Returns how many values each key has."""
        return self._each(self._step("count"), agg.count(), shape_of(int))

    def _each(self, step: str, function: agg.Aggregate, result: Shape | None = None) -> "Dataset[Any]":
        return Dataset(
            _aggregate.aggregate(self._flow, step, replace(result or self._flow.pair(step)[1], notes=(function,)))
        )

    def aggregate(self: "Dataset[tuple[K, V]]", result: type[R]) -> "Dataset[tuple[K, R]]":
        """Returns one pair for every key, with the aggregates that a class asks for: see `bobbin.agg`."""
        return Dataset(_aggregate.aggregate(self._flow, self._step("aggregate"), shape_of(result)))

    def total(self, result: type[R]) -> "Dataset[R]":
        """Is `aggregate` over all records. It returns exactly one, even if there are none."""
        step, shape = self._step("total"), shape_of(result)
        unkeyed = self._flow.then(step, tuple_of(NOTHING, self._flow.shape), lambda records: pairs_with((), records))
        return Dataset(_aggregate.aggregate(unkeyed, step, shape, single=True).then(step, shape, seconds))

    def combine(self: "Dataset[tuple[K, V]]", merge: Callable[[V, V], V]) -> "Dataset[tuple[K, V]]":
        """Merges each key's values two at a time. merge must give the same result in any order and grouping."""
        return Dataset(_reduce.combine(self._flow, self._step("combine"), merge))

    def reduce(
        self: "Dataset[tuple[K, V]]", each: Callable[[K, Iterator[V]], Iterable[U]], *, returns: Any = None
    ) -> "Dataset[U]":
        """Calls each for every key, and returns all that it yields. The values come once, in ascending order."""
        step = self._step("reduce")
        return Dataset(_reduce.reduce(self._flow, step, _result(step, each, returns, many=True), each))

    def sort(self: "Dataset[tuple[K, V]]", *, descending: bool = False) -> "Dataset[tuple[K, V]]":
        """Returns the pairs in order of key and then of value, across all parts. `Desc` reverses one field's."""
        return self._ordered(self._step("sort"), descending, sink(by_range=True))

    def top_k(self: "Dataset[tuple[K, V]]", k: int, *, descending: bool = False) -> "Dataset[tuple[K, V]]":
        """Returns the first k pairs that `sort` would, in one part."""
        if k < 1:
            raise ValueError("top_k needs a k of at least 1")
        return self._ordered(self._step("top_k"), descending, sink(single=True, limit=k))

    def _ordered(self, step: str, descending: bool, to: bytes) -> "Dataset[Any]":
        key, value = self._flow.pair(step)
        codec = Codec(tuple_of(replace(key, descending=key.descending ^ descending), value), Purpose.SORTED)
        out = self._flow.graph.add(step, self._flow.shape, Op.EXCHANGE, to, plain=True)
        self._flow.write_to(out, codec)
        return Dataset(out.decoded(codec))

    def join(self: "Dataset[tuple[K, V]]", right: "Dataset[tuple[K, R]]") -> "Dataset[tuple[K, tuple[V, R]]]":
        """Returns a result for each two pairs with the same key. As in SQL, a key with None matches nothing."""
        return Dataset(_join.join(self._step("join"), JoinKind.INNER, self._flow, right._flow))

    def left_join(
        self: "Dataset[tuple[K, V]]", right: "Dataset[tuple[K, R]]"
    ) -> "Dataset[tuple[K, tuple[V, R | None]]]":
        """Is `join` with a further result for each pair here that has no match."""
        return Dataset(_join.join(self._step("left_join"), JoinKind.LEFT, self._flow, right._flow))

    def semi_join(self: "Dataset[tuple[K, V]]", right: "Dataset[tuple[K, R]]") -> "Dataset[tuple[K, V]]":
        """Returns the pairs whose key right has, each once."""
        return Dataset(_join.join(self._step("semi_join"), JoinKind.SEMI, self._flow, right._flow))

    def anti_join(self: "Dataset[tuple[K, V]]", right: "Dataset[tuple[K, R]]") -> "Dataset[tuple[K, V]]":
        """Returns the pairs that `semi_join` does not."""
        return Dataset(_join.join(self._step("anti_join"), JoinKind.ANTI, self._flow, right._flow))

    def using(self, *sides: SideInput) -> "Dataset[T]":
        """Returns the same records, once the side inputs are complete. All steps after it may use those."""
        return Dataset(union(self._step("using"), [self._flow], [side._gather.node for side in sides]))

    def collect(self: "Dataset[U]") -> Side[list[U]]:
        """Returns all records of a small dataset, in ascending order, for the steps after `using`."""
        return Side(self._flow, self._step("collect"), list)

    def single(self: "Dataset[U]") -> Side[U]:
        """Is `collect` for a dataset of one record, such as a `total`. The job fails if there are more, or none."""

        def only(all: list[U]) -> U:
            if len(all) != 1:
                raise ValueError(f"single was given {len(all)} records: use collect for any number")
            return all[0]

        return Side(self._flow, self._step("single"), only)

    def lookup(self: "Dataset[tuple[K, V]]") -> Table[K, V]:
        """Returns a table of pairs whose keys all differ. To match every record against it, a join is much faster."""
        return Table(self._flow, self._step("lookup"))

    def all(self, holds: Callable[[T], object]) -> Condition:
        """Returns the condition that holds is true of every record, which it also is if there are none."""

        def unmet(records: Iterator[Any]) -> Iterator[tuple[()]]:
            return islice([() for record in records if not holds(record)], 1)

        return Condition(self._flow.then(self._step("all"), NOTHING, unmet))

    def repeat(self: "Dataset[U]", rounds: int, round: "Callable[[Dataset[U]], Dataset[U]]") -> "Dataset[U]":
        """Applies the steps of round to these records, then to their result, and so on, up to 1,000 times.

        round is called once, to connect the steps. A dataset that does not depend on its argument is computed once.
        """
        return self._loop(self._step("repeat"), rounds, lambda before: (round(before), None)) if rounds else self

    def repeat_until(
        self: "Dataset[U]", most_rounds: int, round: "Callable[[Dataset[U]], tuple[Dataset[U], Condition]]"
    ) -> "Dataset[U]":
        """Is `repeat` until a condition holds. The job fails if it does not within most_rounds."""
        return self._loop(self._step("repeat_until"), most_rounds, round)

    def _loop(
        self, step: str, rounds: int, round: "Callable[[Any], tuple[Dataset[Any], Condition | None]]"
    ) -> "Dataset[Any]":
        if not 1 <= rounds <= 1000:
            raise ValueError("a loop takes from 1 to 1,000 rounds")
        before = self._flow.through(step, Purpose.KEPT, Op.LOOP_START)
        after, end = round(Dataset(before))
        if isinstance(after._flow.known, Shape) and not encodes_alike(after._flow.shape, before.shape):
            raise TypeError(f"a round of {step} must return records of the type that it is given")
        out, codec = (
            before.graph.add(step, before.shape, Op.LOOP_END, numbers(before.node, rounds)),
            Codec(before.shape),
        )
        after._flow.write_to(out, codec)
        if end is not None:
            end.unmet.write_to(out, Codec(NOTHING))
        return Dataset(out.decoded(codec))

    def write_tsv(self, to: Output) -> None:
        """Writes a line for each record, with tabs between its fields and no header."""
        write(self._flow, "write_tsv", Format.TSV, to)

    def write_csv(self, to: Output) -> None:
        """Writes a header, and a row for each record. A pair has `key` and `value`, unless those have fields."""
        write(self._flow, "write_csv", Format.CSV, to)

    def write_json_lines(self, to: Output) -> None:
        """Writes an object for each record, with members named as in `write_csv`."""
        write(self._flow, "write_json_lines", Format.JSON_LINES, to)

    def write_parquet(self, to: Output) -> None:
        """Writes a row for each record, with columns named as in `write_csv`."""
        write(self._flow, "write_parquet", Format.PARQUET, to)
