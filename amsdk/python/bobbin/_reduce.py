"""The steps that give a key's values to a function of the job's."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby, pairwise
from operator import itemgetter
from typing import Any

from bobbin import _columns as columns
from bobbin._flow import Flow
from bobbin._graph import Kind, Op, sink
from bobbin._shape import Shape, Unfit
from bobbin._task import Codec, Consumer, Purpose, Task


def reduce(pairs: Flow, step: str, shape: Shape | Unfit, each: Callable[[Any, Iterator[Any]], Iterable[Any]]) -> Flow:
    pairs.pair(step)
    task, codec = pairs.task, Codec(pairs.shape, Purpose.SORTED)
    out = pairs.graph.add(step, shape, Op.EXCHANGE, sink())
    pairs.write_to(out, codec)

    def run() -> None:
        place = 0

        def results() -> Iterator[Iterable[Any]]:
            nonlocal place
            for (place, key), runs in groupby(_runs(task, codec), itemgetter(0)):  # noqa: B007
                yield each(key, chain.from_iterable(columns.seconds(runs)))

        task.places = iter(lambda: place, None)
        out.consumer.take(chain.from_iterable(results()))

    return out.starts(run)


def _runs(task: Task, codec: Codec) -> Iterator[tuple[tuple[int, Any], list[Any]]]:
    """Yields each key's values, in a run for each batch that has some. The key comes with the place where it starts."""
    group: tuple[int, Any] = 0, None
    for count, buffers in task.blocks(codec.declaration(grouped=True)):
        starts = next(buffers).cast("I").tolist()
        keys, values = columns.take(codec.key, len(starts), buffers), columns.take(codec.value, count, buffers)
        if (continued := starts[0] if starts else count) > 0:
            yield group, values[:continued]
        for key, (start, end) in zip(keys, pairwise([*starts, count]), strict=True):
            group = task.start + start + 1, key
            yield group, values[start:end]


def combine(pairs: Flow, step: str, merge: Callable[[Any, Any], Any]) -> Flow:
    merged = pairs.graph.add(step, pairs.shape, Op.STEP, drops=True)
    pairs.feed(merged, lambda _: Consumer(_Merger(merged, step, merge).take))

    def total(key: Any, values: Iterator[Any]) -> Iterator[tuple[Any, Any]]:
        merged = next(values)
        for value in values:
            merged = merge(merged, value)
        yield key, merged

    return reduce(merged, step, pairs.shape, total)


class _Merger:
    """Holds one value for each key that it has met, until it runs short of memory."""

    def __init__(self, out: Flow, step: str, merge: Callable[[Any, Any], Any]) -> None:
        key, value = out.pair(step)
        self._task, self._take, self._merge = out.task, out.consumer.take, merge
        self._copy_value = value.copier()
        # A key that can change cannot be hashed. Its pickle can, and is a copy too.
        self._pickles = key.copier() is not None
        self._held: dict[Any, Any] = {}
        room = self._task.running().memory // 8
        self._most_keys = room // (200 + 100 * len(key.fields() + value.fields()))
        # A value of no fixed size may grow with every merge, by several times the size of its input.
        grows = any(field.kind in (Kind.STRING, Kind.BYTES) or field.kind >= Kind.LIST for field in value.fields())
        self._most_input, self._flushed = room // 8 if grows else float("inf"), 0
        self._task.at_end.append(self._flush)

    def take(self, pairs: Iterator[Any]) -> None:
        held, merge, copy, absent = self._held, self._merge, self._copy_value, object()
        if self._pickles:
            pairs = ((pickle.dumps(key), value) for key, value in pairs)
        if copy:
            pairs = ((key, copy(value)) for key, value in pairs)
        for key, value in pairs:
            total = held.get(key, absent)
            held[key] = value if total is absent else merge(total, value)
            if total is absent and len(held) > self._most_keys:
                self._flush()
        if self._task.taken - self._flushed > self._most_input:
            self._flush()

    def _flush(self) -> None:
        self._take(
            zip(map(pickle.loads, self._held) if self._pickles else self._held, self._held.values(), strict=True)
        )
        self._held.clear()
        self._flushed = self._task.taken
