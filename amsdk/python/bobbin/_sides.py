"""Small results that later steps can see all of."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, TypeVar

from bobbin import _columns as columns
from bobbin._flow import Flow
from bobbin._graph import Op, numbers
from bobbin._host import Call
from bobbin._join import POSITION, matches
from bobbin._shape import NOTHING, tuple_of
from bobbin._task import Codec, Purpose, pairs_with

T = TypeVar("T")
K = TypeVar("K")
V = TypeVar("V")


class SideInput:
    """A worker fetches it once, however many tasks it runs."""

    def __init__(self, flow: Flow, step: str, codec: Codec) -> None:
        self._gather, self._codec = flow.graph.add(step, NOTHING, Op.GATHER, numbers(codec.marked)), codec
        flow.write_to(self._gather, codec)

    @cached_property
    def _port(self) -> int:
        wiring = self._gather.task.wiring
        if wiring is None or self._gather.node not in wiring.sides:
            raise RuntimeError(f"only a step after `using` can use the result of {self._gather.step}")
        return wiring.sides[self._gather.node]


class Side(SideInput, Generic[T]):
    """A result that the steps after `Dataset.using` can use as an ordinary value."""

    def __init__(self, flow: Flow, step: str, finish: Callable[[list[Any]], T]) -> None:
        unkeyed = flow.then(step, tuple_of(NOTHING, flow.shape), lambda records: pairs_with((), records))
        super().__init__(unkeyed, step, Codec(unkeyed.shape, Purpose.SORTED))
        self._finish = finish

    @cached_property
    def value(self) -> T:
        blocks = self._gather.task.table(self._port, self._codec)
        return self._finish([value for block in blocks for value in columns.take(self._codec.value, *block)])


class Table(SideInput, Generic[K, V]):
    """Pairs that the steps after `Dataset.using` can look up by key. The worker holds them, and not Python."""

    def __init__(self, flow: Flow, step: str) -> None:
        key, value = flow.pair(step)
        super().__init__(flow, step, Codec(flow.shape, Purpose.MATCHED, marked=True))
        self._keys, self._found = (
            Codec(tuple_of(key, NOTHING), Purpose.MATCHED),
            Codec(tuple_of(POSITION, value), marked=True),
        )

    def get(self, key: K) -> V | None:
        """Returns the value of a key. The job fails if there are several."""
        task, found = self._gather.task, []
        if key is None:
            return None
        task.host.tell(
            Call.SEND_COLUMNS, self._keys.encode([(key, ())]), self._port, task.layout(self._keys.declaration())
        )
        for count, buffers in task.table(self._port, self._found):
            next(buffers)
            found += matches(self._codec.value, count, buffers)
        if len(found) > 1:
            raise LookupError(
                f"the table of {self._gather.step} has several values for {key!r}: combine them first, or use join"
            )
        value: V | None = found[0] if found else None
        return value
