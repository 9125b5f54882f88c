"""Hash joins. The host holds one side, or shuffles both, and finds the matches."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from bobbin import _columns as columns
from bobbin._aggregate import with_nothing
from bobbin._flow import Flow, encodes_alike
from bobbin._graph import NONE, JoinKind, Kind, Op, Route, numbers
from bobbin._host import Call
from bobbin._shape import NOTHING, Shape, shape_of, tuple_of
from bobbin._task import Batcher, Codec, Consumer, Purpose, Task, writer

POSITION = Shape(Kind.UINT, int)
_MARK = shape_of(bool)

Results = Callable[[Iterable[Any], Iterable[Any], Iterable[Any]], Iterator[Any]]
"""Makes a join's results from columns of keys, of one side's values, and of the other's."""


def join(step: str, kind: JoinKind, left: Flow, right: Flow) -> Flow:
    (key, lefts), (right_key, rights) = left.pair(step), right.pair(step)
    if not encodes_alike(_optional(key, True), _optional(right_key, True)):
        raise TypeError(f"{step} needs keys of one type on both sides")
    key = _optional(key, key.optional or right_key.optional)
    if kind in (JoinKind.SEMI, JoinKind.ANTI):
        right = right.then(step, tuple_of(key, NOTHING), lambda pairs: with_nothing(columns.firsts(pairs)), drops=True)
        rights, value = NOTHING, lefts
    else:
        value = tuple_of(lefts, _optional(rights, rights.optional or kind == JoinKind.LEFT))

    def results(keys: Iterable[Any], mine: Iterable[Any], theirs: Iterable[Any]) -> Iterator[Any]:
        return zip(keys, mine if value is lefts else zip(mine, theirs, strict=True), strict=True)

    out = left.graph.add(step, tuple_of(key, value), Op.JOIN, numbers(kind))
    _connect(left, out, tuple_of(key, lefts), rights, results)
    _connect(right, out, tuple_of(key, rights), lefts, lambda keys, mine, theirs: results(keys, theirs, mine))

    def build(count: int, buffers: Iterator[memoryview]) -> list[Any]:
        return list(
            results(columns.take(key, count, buffers), matches(lefts, count, buffers), matches(rights, count, buffers))
        )

    joined = Codec(tuple_of(key, tuple_of(lefts, _MARK, rights, _MARK)), Purpose.MATCHED)
    return out.starts(lambda: out.task.read(joined, out.consumer, build))


def _optional(shape: Shape, optional: bool) -> Shape:
    return replace(shape, optional=optional)


def matches(shape: Shape, count: int, buffers: Iterator[memoryview]) -> list[Any]:
    """Takes a column of values and one of their marks. A value whose mark is false stands for the lack of a match."""
    values, marks = columns.take(shape, count, buffers), bytes(next(buffers))
    return [value if mark else None for value, mark in zip(values, marks, strict=True)] if 0 in marks else values


def _connect(side: Flow, out: Flow, shape: Shape, others: Shape, results: Results) -> None:
    """Makes pairs a side of a join. They are written, or else looked up in a table of the other side."""
    task, codec = side.task, Codec(shape, Purpose.MATCHED, marked=True)

    def open(route: Route) -> Consumer:
        if route.table == NONE:
            return writer(task, codec, side.step, route.output)
        return Consumer(_Probe(task, route.table, side.step, shape, others, results, out.consumer).take)

    number = side.feed(out, open, codec)
    out.starts(lambda: task.read(codec, open(task.running().routes[out.node, number])), number)


class _Probe:
    """Joins pairs with a table that the host holds. The pairs wait here while the host looks up their keys."""

    def __init__(
        self, task: Task, port: int, step: str, pair: Shape, others: Shape, results: Results, to: Consumer
    ) -> None:
        self._task, self._port, self._others, self._results, self._to = task, port, others, results, to
        self._copy, self._found = pair.copier(), Codec(tuple_of(POSITION, others), marked=True)
        self._keys = Batcher(task, Codec(tuple_of(pair.parts()[0], NOTHING), Purpose.MATCHED), step, self._look_up)
        self._waiting: list[Any] = []
        self._places: list[int] = []

    def take(self, pairs: Iterator[Any]) -> None:
        for held in self._task.hold(pairs, self._copy):
            self._waiting, self._places = held
            self._keys.take(with_nothing(columns.firsts(self._waiting)))
            self._keys.flush()

    def _look_up(self, keys: bytes, layout: int) -> None:
        task, sent = self._task, columns.unpack(keys)[0]
        waiting, places, self._waiting, self._places = (
            self._waiting,
            self._places,
            self._waiting[sent:],
            self._places[sent:],
        )
        task.host.tell(Call.SEND_COLUMNS, keys, self._port, layout)
        for count, buffers in task.table(self._port, self._found):
            positions, found = columns.take(POSITION, count, buffers), matches(self._others, count, buffers)
            pairs = list(map(waiting.__getitem__, positions))
            if self._copy:  # One pair may have several matches.
                pairs = list(map(self._copy, pairs))
            results = list(self._results(columns.firsts(pairs), columns.seconds(pairs), found))
            task.replay(results, list(map(places.__getitem__, positions)), self._to.take)
