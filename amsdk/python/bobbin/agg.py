"""What `Dataset.aggregate` and `Dataset.total` compute. Each field of their result is annotated with one of these:

    @dataclass
    class Summary:
        orders: Annotated[int, agg.count()]
        revenue: Annotated[Decimal, agg.sum("price")]
        stars: Annotated[float | None, agg.mean("stars")]

The name is that of a field of the values. Without one, a function takes the whole value. As in SQL, they pass over
None. Where a key has only None, a result that may be None is, and any other sum is zero.
"""

from typing import NamedTuple


class Aggregate(NamedTuple):
    function: str
    field: str


def count(field: str = "") -> Aggregate:
    """Counts the records, or those whose field is not None."""
    return Aggregate("count", field)


def distinct(field: str = "") -> Aggregate:
    """Counts the different values. It is exact, and takes a shuffle of its own."""
    return Aggregate("distinct", field)


def sum(field: str = "") -> Aggregate:
    """Floats are not rounded until the end, so their order does not matter."""
    return Aggregate("sum", field)


def mean(field: str = "") -> Aggregate:
    """The result is a float."""
    return Aggregate("mean", field)


def min(field: str = "") -> Aggregate:
    return Aggregate("min", field)


def max(field: str = "") -> Aggregate:
    return Aggregate("max", field)
