"""What Python's annotations mean as the host's fields."""

import dataclasses
import types
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from decimal import Decimal
from operator import attrgetter, itemgetter
from typing import Annotated, Any, NamedTuple, TypeVar, cast

from bobbin._graph import Field, Kind

T = TypeVar("T")

_DESCENDING = object()
_DEEPEST = 64

Desc = Annotated[T, _DESCENDING]
"""`Desc[int]` is an int that sorts in descending order."""


@dataclass(frozen=True)
class Column:
    """Says how a field appears in files, as in `total: Annotated[Decimal, Column("Amount (EUR)", scale=2)]`."""

    name: str = ""
    scale: int | None = None
    """How many digits of a decimal follow the point. Without it, a file gets as many as its values need."""
    precision: int = 38


class Unfit(TypeError):
    """A type that cannot be read, written or shuffled."""


class Member(NamedTuple):
    name: str
    shape: "Shape"
    get: Callable[[Any], Any]


@dataclass(frozen=True, eq=False)
class Shape:
    kind: Kind
    type: type
    optional: bool = False
    descending: bool = False
    column: Column = Column()
    members: tuple[Member, ...] = ()
    """Those of a struct, the element of a list, or the key and the value of a map."""
    notes: tuple[object, ...] = ()
    """What else it is annotated with."""
    default: Callable[[], Any] | None = None
    """Makes the value of a field that has a default."""
    absent: Callable[[], Any] | None = None
    """Is `default` in a shape for reading files, where it stands for what is missing or null."""

    @property
    def nullable(self) -> bool:
        """A list or a map that is null reads as empty, unless it is optional."""
        return self.optional or self.kind in (Kind.LIST, Kind.MAP)

    @property
    def is_pair(self) -> bool:
        return self.type is tuple and len(self.members) == 2 and not self.optional and not self.descending

    def parts(self) -> list["Shape"]:
        return [member.shape for member in self.members]

    def fields(self, sorts: bool = False, role: str = "value") -> list[Field]:
        return self._fields((), False, False, sorts, role)

    def _fields(self, path: tuple[str, ...], whole: bool, descending: bool, sorts: bool, role: str = "") -> list[Field]:
        descending ^= self.descending and sorts
        flat = self.kind == Kind.STRUCT and not self.optional and not whole
        inner = []
        for i, (name, shape, _) in enumerate(self.members, 1):
            below = (shape.column.name or name or f"{role}_{i}",) if self.kind == Kind.STRUCT else ()
            inner += shape._fields(path + below if flat else below, not below, descending and flat, sorts)
        if flat:
            return inner
        digits = (0, 0) if self.column.scale is None else (self.column.precision, self.column.scale)
        return [Field(path, self.kind, self.nullable, descending, *digits, tuple(inner), self.absent is not None)]

    def for_reading(self) -> "Shape":
        members = tuple(member._replace(shape=member.shape.for_reading()) for member in self.members)
        # Where None is a value of its own, a null must not become another default.
        if self.default is None or self.optional and self.default() is not None:
            return replace(self, members=members)
        return replace(self, members=members, optional=True, absent=self.default)

    def build(self, columns: Sequence[Iterable[Any]]) -> Iterable[Any]:
        """Makes structs from a column for each of their members. As with pickle, no `__post_init__` runs."""
        cls: Any = self.type
        if cls is tuple:
            return zip(*columns, strict=False)
        if issubclass(cls, tuple) or _has_plain_init(cls):
            return map(cls, *columns)

        def restore(*values: Any) -> Any:
            made = object.__new__(cls)
            for member, value in zip(self.members, values, strict=True):
                object.__setattr__(made, member.name, value)
            return made

        return map(restore, *columns)

    def copier(self) -> Callable[[Any], Any] | None:
        """Returns what makes a copy that no change of the original reaches, or None if there can be no change."""
        inner = [shape.copier() for shape in self.parts()]
        copy: Callable[[Any], Any]
        if self.kind == Kind.LIST:
            copy_part = inner[0]

            def copy(items: Any) -> Any:
                if isinstance(items, str | bytes | dict):  # Encoding it says what is wrong.
                    return items
                return list(map(copy_part, items) if copy_part else items)

        elif self.kind == Kind.MAP:
            copy_part = inner[1]

            def copy(items: Any) -> Any:
                return {key: copy_part(value) for key, value in items.items()} if copy_part else dict(items)

        elif any(inner) or dataclasses.is_dataclass(self.type) and not cast(Any, self.type).__dataclass_params__.frozen:
            copy = self._struct_copier(inner)
        else:
            return None
        return (lambda value: None if value is None else copy(value)) if self.optional else copy

    def _struct_copier(self, inner: list[Callable[[Any], Any] | None]) -> Callable[[Any], Any]:
        """Copying is on the path of every record, so this writes a function without loops, as `dataclasses` does."""
        names: dict[str, Any] = {"cls": self.type, "build": self.build}
        parts = []
        for i, (member, copy) in enumerate(zip(self.members, inner, strict=True)):
            names[f"copy{i}"] = copy
            part = f"value.{member.name}" if member.name else f"value[{i}]"
            parts.append(part if copy is None else f"copy{i}({part})")
        listed = ", ".join(parts)
        if self.type is tuple:
            body = f"({listed}, *value[{len(parts)}:])"
        elif issubclass(self.type, tuple) or _has_plain_init(self.type):
            body = f"cls({listed})"
        else:
            body = f"next(build([[part] for part in ({listed},)]))"
        made: Callable[[Any], Any] = eval(f"lambda value: {body}", names)
        return made


def _has_plain_init(cls: Any) -> bool:
    is_generated = cls.__init__.__code__.co_filename == "<string>"
    plain_fields = all(field.init and not field.kw_only for field in dataclasses.fields(cls))
    return is_generated and plain_fields and not hasattr(cls, "__post_init__")


def tuple_of(*shapes: Shape) -> Shape:
    return Shape(Kind.STRUCT, tuple, members=tuple(Member("", shape, itemgetter(i)) for i, shape in enumerate(shapes)))


NOTHING = tuple_of()

_KINDS = {
    str: Kind.STRING,
    bytes: Kind.BYTES,
    bool: Kind.BOOL,
    int: Kind.INT,
    float: Kind.FLOAT,
    date: Kind.DATE,
    datetime: Kind.TIME,
    Decimal: Kind.DECIMAL,
}


def shape_of(annotation: Any, depth: int = 0) -> Shape:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if depth > _DEEPEST:
        raise Unfit("a type holds itself, or is nested more than 64 deep")
    if origin is Annotated:
        shape, notes = shape_of(arguments[0], depth), arguments[1:]
        column = next((note for note in notes if isinstance(note, Column)), shape.column)
        return replace(shape, descending=shape.descending ^ (_DESCENDING in notes), column=column, notes=notes)
    if origin in (typing.Union, types.UnionType) and len(arguments) == 2 and types.NoneType in arguments:
        return replace(shape_of(arguments[arguments[0] is types.NoneType], depth), optional=True)
    if hasattr(annotation, "__supertype__"):
        return shape_of(annotation.__supertype__, depth)
    if isinstance(annotation, type) and annotation in _KINDS:
        return Shape(_KINDS[annotation], annotation)
    if origin in (list, Sequence, dict, Mapping, tuple) and arguments and Ellipsis not in arguments:
        inner = tuple_of(*(shape_of(argument, depth + 1) for argument in arguments))
        if origin is tuple:
            return inner
        return (
            Shape(Kind.LIST, list, members=inner.members)
            if len(arguments) == 1
            else replace(inner, kind=Kind.MAP, type=dict)
        )
    return _class_shape(annotation, depth)


def _class_shape(cls: Any, depth: int) -> Shape:
    names = (
        [field.name for field in dataclasses.fields(cls)]
        if dataclasses.is_dataclass(cls)
        else getattr(cls, "_fields", [])
    )
    if not names or not isinstance(cls, type):
        raise Unfit(
            f"{cls} has no fixed form: use str, bytes, bool, int, float, Decimal, date and datetime, "
            "and X | None, list[X], dict[K, V], tuples and dataclasses of those"
        )
    hints, members = annotations(cls), []
    for name in names:
        try:
            shape = replace(shape_of(hints.get(name, Any), depth + 1), default=_default(cls, name))
            members.append(Member(name, shape, attrgetter(name)))
        except Unfit as unfit:
            raise unfit if depth > 0 else Unfit(f"in the field {name} of {cls.__name__}, {unfit}") from None
    return Shape(Kind.STRUCT, cls, members=tuple(members))


def _default(cls: Any, name: str) -> Callable[[], Any] | None:
    if dataclasses.is_dataclass(cls):
        field = next(field for field in dataclasses.fields(cls) if field.name == name)
        if field.default_factory is not dataclasses.MISSING:
            return field.default_factory
        value = field.default
    else:
        value = cls._field_defaults.get(name, dataclasses.MISSING)
    return None if value is dataclasses.MISSING else lambda: value


def annotations(of: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(of, include_extras=True)
    except NameError as error:
        raise Unfit(f"{error} where {of.__name__} is annotated: define that type at the top of its module") from None
