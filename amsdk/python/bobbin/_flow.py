"""The graph as it is being connected, and how records get from step to step.

In a task, the source passes its records to the steps and outputs that use them, and each step passes on what it
makes. So a step runs once for a record, however many outputs it leads to.
"""

import copy
import os
import sys
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from bobbin._graph import NONE, Inlet, Node, Op, Route, many, numbers
from bobbin._shape import Shape, Unfit
from bobbin._task import Codec, Consumer, Purpose, Task, writer

_SDK = os.path.dirname(__file__) + os.sep


def is_ours(path: str) -> bool:
    return path.startswith(_SDK)


class Graph:
    def __init__(self, task: Task) -> None:
        self.task = task
        self.nodes: list[Node] = []
        self.starts: dict[Inlet, Callable[[], None]] = {}
        self.outputs: set[str] = set()

    def step(self, verb: str) -> str:
        """Returns the name of the step that the job is adding: the verb, and its place in the job's source."""
        if self.task.wiring is not None:
            raise RuntimeError(f"a running task called {verb}: connect all steps in the function given to bobbin.main")
        frame = sys._getframe(1)
        while frame.f_back and is_ours(frame.f_code.co_filename):
            frame = frame.f_back
        return f"{verb} {os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"

    def add(
        self, step: str, shape: Shape | Unfit, op: Op, rest: bytes = b"", *, plain: bool = False, drops: bool = False
    ) -> "Flow":
        self.nodes.append(Node(step, op, rest, plain, drops))
        return Flow(self, len(self.nodes) - 1, step, shape)

    def encode(self) -> bytes:
        return numbers(0) + many(node.encode() for node in self.nodes)


class Flow:
    """A node, with the type of the records that it yields, or the reason why that is not known."""

    def __init__(self, graph: Graph, node: int, step: str, known: Shape | Unfit) -> None:
        self.graph, self.task, self.node, self.step, self.known = graph, graph.task, node, step, known
        self._uses: list[tuple[Inlet, Callable[[Route], Consumer]]] = []

    @property
    def shape(self) -> Shape:
        if isinstance(self.known, Unfit):
            raise self.known
        return self.known

    def pair(self, step: str) -> list[Shape]:
        if not self.shape.is_pair:
            raise TypeError(f"{step} takes pairs of a key and a value, and {self.step} yields no tuple[K, V]")
        return self.shape.parts()

    def copier(self) -> Callable[[Any], Any] | None:
        return copy.deepcopy if isinstance(self.known, Unfit) else self.known.copier()

    @cached_property
    def consumer(self) -> Consumer:
        """Passes records to all their uses in the running stage."""
        routes = self.task.running().routes
        uses = [open(routes[inlet]) for inlet, open in self._uses if inlet in routes]
        if len(uses) == 1:
            return uses[0]
        copier = self.copier()

        def take(records: Iterator[Any]) -> None:
            for some, places in self.task.hold(records, copier):
                for use in uses:  # A step may change the record that it is given.
                    self.task.replay(
                        list(map(copier, some)) if copier and use is not uses[-1] else some, places, use.take
                    )

        return Consumer(take)

    def feed(self, to: "Flow", open: Callable[[Route], Consumer], codec: Codec | None = None, unfit: str = "") -> int:
        """Makes these records the next input of a node, and returns its number. codec is for writing them."""
        fields = (codec.key_fields, codec.value_fields) if codec else ([], [])
        number = self.graph.nodes[to.node].add_input(self.node, *fields, unfit)
        self._uses.append(((to.node, number), open))
        return number

    def write_to(self, to: "Flow", codec: Codec) -> None:
        self.feed(to, lambda route: writer(self.task, codec, self.step, route.output), codec)

    def starts(self, read: Callable[[], None], input: int = NONE) -> "Flow":
        """Says how a task reads its input, if its stage starts at this node or at one of that node's inputs."""
        self.graph.starts[self.node, input] = read
        return self

    def decoded(self, codec: Codec, input: int = NONE) -> "Flow":
        return self.starts(lambda: self.task.read(codec, self.consumer), input)

    def then(
        self, step: str, shape: Shape | Unfit, change: Callable[[Iterator[Any]], Iterator[Any]], *, drops: bool = False
    ) -> "Flow":
        """Adds a step. change calls the job's code from a generator: `map` would take a StopIteration for the end."""
        out = self.graph.add(step, shape, Op.STEP, drops=drops)

        def open(_: Route) -> Consumer:
            take = out.consumer.take  # The steps after this one must be open before it, to be flushed after it.
            return Consumer(lambda records: take(change(records)))

        self.feed(out, open)
        return out

    def through(self, step: str, purpose: Purpose, op: Op, rest: bytes = b"", *, plain: bool = False) -> "Flow":
        """Adds a node that has these records written, and yields them in a later stage."""
        out, codec = self.graph.add(step, self.shape, op, rest, plain=plain), Codec(self.shape, purpose)
        self.write_to(out, codec)
        return out.decoded(codec)


def union(step: str, inputs: list[Flow], sides: list[int]) -> Flow:
    """Yields the records of all the inputs as they are. The host may have those of an input kept for a later stage."""
    known = next((flow.known for flow in inputs if isinstance(flow.known, Shape)), inputs[0].known)
    out = inputs[0].graph.add(step, known, Op.PASS, numbers(len(sides), *sides))
    codec = Codec(known) if isinstance(known, Shape) else None
    for flow in inputs:
        if codec and isinstance(flow.known, Shape) and not encodes_alike(flow.known, codec.shape):
            raise TypeError(f"{step} takes records of one type, and {flow.step} yields another than {inputs[0].step}")

        def open(route: Route) -> Consumer:
            return writer(out.task, codec, step, route.output) if codec and route.output != NONE else out.consumer

        number = flow.feed(out, open, codec, "" if codec else str(known))
        if codec:
            out.decoded(codec, number)
    return out


def encodes_alike(a: Shape, b: Shape) -> bool:
    same = (a.kind, a.optional, len(a.members)) == (b.kind, b.optional, len(b.members))
    return same and all(map(encodes_alike, a.parts(), b.parts()))
