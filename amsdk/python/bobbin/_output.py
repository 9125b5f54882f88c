"""Writing files."""

from dataclasses import dataclass

from bobbin._flow import Flow
from bobbin._graph import Field, Format, Op, sink
from bobbin._shape import NOTHING
from bobbin._task import Codec


@dataclass(frozen=True)
class Output:
    """A folder for a job to write. All of a job's outputs appear together."""

    name: str
    folders: tuple[str, ...] = ()

    def partitioned_by(self, *columns: str) -> "Output":
        """Has each record written below folders that are named for some of its columns, as in `day=2026-03-01`."""
        return Output(self.name, self.folders + columns)


def write(flow: Flow, verb: str, format: Format, to: Output) -> None:
    graph, codec = flow.graph, Codec(flow.shape)
    if to.name in graph.outputs:
        raise ValueError("the job writes its output twice: give one of them a name of its own, with job.output(name)")
    graph.outputs.add(to.name)
    parts = ("key", codec.key_fields), ("value", codec.value_fields)
    columns = [field._replace(path=field.path or (role,)) for role, fields in parts for field in fields]
    folders = [find_column(columns, name) for name in to.folders]
    flow.write_to(graph.add(graph.step(verb), NOTHING, Op.WRITE, sink(format, output=to.name, folders=folders)), codec)


def find_column(columns: list[Field], name: str) -> int:
    names = [column.name for column in columns]
    if name not in names:
        raise ValueError(f"there is no column {name!r}: the records have only {names}")
    return names.index(name)
