"""The aggregates that the host computes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import repeat
from operator import attrgetter
from typing import Any

from bobbin._columns import firsts
from bobbin._flow import Flow
from bobbin._graph import Combiner, Kind, Op, numbers, sink
from bobbin._shape import NOTHING, Shape, tuple_of
from bobbin._task import Codec, Purpose
from bobbin.agg import Aggregate

_FUNCTIONS = ["count", "sum", "mean", "min", "max"]
_NUMBERS = (Kind.INT, Kind.FLOAT, Kind.DECIMAL)


def member(of: Shape, path: str) -> tuple[Shape, Callable[[Any], Any]]:
    """Returns the type of a field that may be nested, and what gets it. The empty name is that of the whole value."""
    for name in path.split(".") if path else ():
        members = {member.name: member.shape for member in of.members if member.name}
        if name not in members:
            raise ValueError(f"there is no field {name!r}: the records have only {list(members)}")
        of = members[name]
    return of, attrgetter(path) if path else lambda value: value


def fields_as_key(of: Shape, paths: tuple[str, ...]) -> Shape:
    """Returns the type of one field, or of a tuple of several. In a file those keep their names."""
    shapes = [member(of, path)[0] for path in paths]
    named = (replace(shape, column=replace(shape.column, name=path)) for shape, path in zip(shapes, paths, strict=True))
    return tuple_of(*named) if len(paths) > 1 else shapes[0]


def aggregate(pairs: Flow, step: str, result: Shape, *, single: bool = False) -> Flow:
    """result is annotated with an aggregate, or is a struct whose members are."""
    key, value = pairs.pair(step)
    taken: dict[str, tuple[Shape, Callable[[Any], Any]]] = {}
    counted: list[Flow] = []
    aggregates = []
    for name, shape in [(m.name, m.shape) for m in result.members] or [("the result", result)]:
        function, path = next((note for note in shape.notes if isinstance(note, Aggregate)), ("", ""))
        if not function:
            raise TypeError(f'{name} needs an annotation such as Annotated[Decimal, agg.sum("price")]')
        of, get = member(value, path)
        _check(name, function, of, shape)
        field = shape.fields()[0].encode()
        if function == "distinct":
            counted.append(_distinct_values(pairs, step, key, of, get))
            aggregates.append(numbers(0, len(counted), 0) + field)
        elif function == "count" and (not path or not of.optional):
            aggregates.append(numbers(0, 0, 0) + field)
        else:
            of = taken.setdefault(path, (replace(of, descending=False), get))[0]
            aggregates.append(
                numbers(_FUNCTIONS.index(function), 0, list(taken).index(path) + 1) + of.fields()[0].encode() + field
            )

    narrow = tuple_of(key, tuple_of(*firsts(taken.values())))
    getters = [get for _, get in taken.values()]
    narrowed = pairs.then(step, narrow, lambda records: ((k, [get(v) for get in getters]) for k, v in records))
    rest = sink(combiner=Combiner.AGGREGATED, single=single, aggregates=aggregates)
    out = pairs.graph.add(step, tuple_of(key, result), Op.EXCHANGE, rest, plain=True)
    narrowed.write_to(out, Codec(narrow, Purpose.SORTED))
    for ones in counted:
        ones.write_to(out, Codec(ones.shape, Purpose.SORTED))
    return out.decoded(Codec(tuple_of(key, _ascending(result)), Purpose.SORTED))


def _ascending(result: Shape) -> Shape:
    return replace(
        result, descending=False, members=tuple(m._replace(shape=_ascending(m.shape)) for m in result.members)
    )


def _check(name: str, function: str, of: Shape, result: Shape) -> None:
    if function in ("sum", "mean") and of.kind not in _NUMBERS or function in ("min", "max") and of.kind >= Kind.LIST:
        raise TypeError(f"{name} asks for the {function} of a {of.type.__name__}, which has none")
    wanted = {"count": int, "distinct": int, "mean": float}.get(function, of.type)
    if result.type is not wanted:
        raise TypeError(f"{name} holds a {function}, and so must be {wanted.__name__}")


def _distinct_values(pairs: Flow, step: str, key: Shape, of: Shape, get: Callable[[Any], Any]) -> Flow:
    """Yields a key once for each different value, other than None, that a field has with it."""

    def present(records: Iterator[Any]) -> Iterator[Any]:
        return ((k, value) for k, v in records if (value := get(v)) is not None)

    once = distinct(pairs.then(step, tuple_of(key, of), present, drops=True), step)
    return once.then(step, tuple_of(key, NOTHING), lambda records: with_nothing(firsts(records)))


def distinct(flow: Flow, step: str) -> Flow:
    keys = flow.then(step, tuple_of(flow.shape, NOTHING), with_nothing)
    return keys.through(step, Purpose.MATCHED, Op.EXCHANGE, sink(combiner=Combiner.AGGREGATED)).then(
        step, flow.shape, firsts
    )


def with_nothing(keys: Iterator[Any]) -> Iterator[Any]:
    return zip(keys, repeat(()), strict=False)
