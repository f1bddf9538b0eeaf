"""Writing the Python function that reads one structure of graph for a launch, with no loop and no call."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from cl_array._base import tuning
from cl_array._base.layout import Ints, restrided, stretched
from cl_array._lazy.graph import Node
from cl_array._lazy.indexings import Packing, Window, through_all
from cl_array._planning.expression import COUNTER, DECLARED, Outline, mark_of
from cl_core.extend import View

Trace = tuple[Outline, list[Any], set[Node], tuple[Node, ...], tuple[Node, ...], dict[Node, int | None]]
"""An outline, and the views and numbers that it reads. Then its nodes: all of them; the stored ones that are
read element by element; those that are read through an indexing; and, operands first, the pending ones
other than the roots that may be worth materialising. Those have their positions in the outline, which a
kernel adds to that to write them too, or None if they are below a window."""

Tracer = Callable[..., Trace | None]
"""Takes the size of the launch, whether to pack selections, and the roots. Another graph gives None."""


def _seen_through(windows: tuple[Window, ...], view: View) -> View:
    strides, shift = through_all(windows, view.shape, view.strides)
    return restrided(view, windows[-1].shape, strides, shift)


@functools.lru_cache(4096)
def _counters(
    shape: Ints, strides: Ints, axes: Ints, windows: tuple[Window, ...]
) -> tuple[tuple[Any, ...], tuple[tuple[int, int], ...]]:
    """The marks of the positions along some axes, as some windows show them, and their steps and shifts."""
    marks, moves, shown = [], [], windows[-1].shape if windows else shape
    for axis in axes:
        steps, shift = through_all(windows, shape, tuple(int(each == axis) for each in range(len(shape))))
        steps = stretched(shown, steps, len(shown))
        # With the strides of the memory that it indexes, a counter guides the order of the iteration.
        marks.append((COUNTER, *mark_of(shown, tuple(step * strides[axis] for step in steps))))
        moves.append((sum(steps), shift))
    return tuple(marks), tuple(moves)


@functools.lru_cache(4096)
def _positions(shape: Ints, strides: Ints, placement: Any, windows: tuple[Window, ...]) -> tuple[Any, Any]:
    """The marks and the operands of a placement's counters."""
    marks, moves = _counters(shape, strides, placement.axes, windows)
    pairs = zip(placement.starts, moves, strict=True)
    return marks, [at + shift if step in (0, 1) else (at + shift, step) for at, (step, shift) in pairs]


@functools.lru_cache(1024)
def _declared(shape: Ints, strides: Ints) -> tuple[Any, ...]:
    return DECLARED, *mark_of(shape, strides)


class _Writer:
    """A tracer's text. Node number k is `nk`, and its view is `vk`."""

    def __init__(self) -> None:
        self.tests: list[str] = []
        self.work: list[str] = []
        self.operations: dict[Any, str] = {}
        self.names: dict[Node, str] = {}
        self.numbers: dict[Node, list[str]] = {}
        self.uses: dict[Node, int] = {}
        self.arithmetic: dict[Node, float] = {}
        self.variables = 0
        self.marks: list[str] = []
        self.length = 0  # Of the outline, in which one of `marks` may stand for several.
        self.operands: list[str] = []
        self.read: dict[str, None] = {}
        self.moved: dict[str, None] = {}

    def variable(self, letter: str = "n") -> str:
        self.variables += 1
        return f"{letter}{self.variables}"

    def match(self, node: Node, name: str) -> None:
        """Test that a variable holds what this node is, and take it apart."""
        self.uses[node] = self.uses.get(node, 0) + 1
        if node in self.names:
            self.tests.append(f"if {name} is not {self.names[node]}: return")
            return
        self.names[node] = name
        if node.operation is None:
            self.tests.append(f"if (v{name[1:]} := {name}.view) is None: return")
            return
        operation = self.operations.setdefault(node.operation, f"c{len(self.operations)}")
        self.tests.append(f"if {name}.operation is not {operation}: return")
        if type(node.indexing) is Packing:
            return
        names = self.numbers[node] = [self.variable() for _ in node.operands]
        self.tests.append(f"[{', '.join(names)}] = {name}.operands")
        arithmetic = node.operation.cost
        for operand, each in zip(node.operands, names, strict=True):
            if type(operand) is Node:
                self.match(operand, each)
                arithmetic += self.arithmetic.get(operand, 0)
        self.arithmetic[node] = arithmetic

    def mark(self, text: str, count: int = 1) -> None:
        self.marks.append(text)
        self.length += count

    def outline(self, node: Node, seen: dict[Node, int], windows: str) -> None:
        """Add a node, of which the kernel needs what some windows show, innermost first."""
        if node in seen:
            self.mark(str(seen[node]))
            return
        seen[node], name = self.length, self.names[node]
        if node.operation is None:
            self.array(name, windows)
        elif type(node.indexing) is Packing:
            assert not windows
            self.work.append(f"v{name[1:]} = packs and {name}.indexing.pack({name})")
            self.mark(f"mark_of({name}.shape, {name}.strides)")
            self.operands.append(f"v{name[1:]}")
        elif node.indexing is None:
            self.mark(self.operations[node.operation])
            for operand, each in zip(node.operands, self.numbers[node], strict=True):
                if type(operand) is Node:
                    self.outline(operand, seen, windows)
                else:
                    self.mark("None")
                    self.operands.append(each)
        else:
            self.indexed(node, name, windows)

    def array(self, name: str, windows: str) -> None:
        view = f"v{name[1:]}"
        (self.moved if windows else self.read)[name] = None
        if windows:
            view, whole = self.variable("v"), view
            self.work.append(f"{view} = seen_through(({windows}), {whole})")
        self.mark(f"mark_of({view}.shape, {view}.strides) if 1 in {view}.shape else {view}.strides")
        self.operands.append(view)

    def indexed(self, node: Node, name: str, windows: str) -> None:
        if not windows:  # Below a window, every value has the window's shape.
            self.mark(f"declared({name}.shape, {name}.strides)")
        if type(node.indexing) is Window:
            self.outline(node.operands[0], {}, f"{name}.indexing, {windows}")
            return
        self.mark(self.operations[node.operation])
        for operand, each in zip(node.operands, self.numbers[node], strict=True):
            self.mark("None")
            if type(operand) is Node:
                self.moved[self.names[operand]] = None
                each = f"v{self.names[operand][1:]}"
            self.operands.append(each)
        marks, starts = self.variable("m"), self.variable("s")
        self.work.append(
            f"{marks}, {starts} = positions({name}.shape, {name}.strides, {name}.indexing, ({windows}))"
        )
        self.mark(f"*{marks}", len(node.shape))
        self.operands.append(f"*{starts}")

    def candidates(self, roots: Sequence[Node], seen: dict[Node, int]) -> list[str]:
        """The lines that collect the nodes which have other uses, or which are costly and broadcast."""
        lines = ["kept = {}"]
        for node, arithmetic in self.arithmetic.items():
            if node not in roots:
                name = self.names[node]
                test = f"{name}.owner() is not None or len({name}.consumers) > {self.uses[node]}"
                if arithmetic > tuning.FREE_ARITHMETIC:
                    test += f" or {name}.size < size"
                lines.append(f"if {test}: kept[{name}] = {seen.get(node)}")
        return lines


def _listed(items: Any) -> str:
    return "".join(f"{item}, " for item in items)


@functools.lru_cache(4096)
def _compiled(source: str, operations: tuple[Any, ...]) -> Tracer:
    namespace: dict[str, Any] = {f"c{number}": operation for number, operation in enumerate(operations)}
    namespace.update(declared=_declared, mark_of=mark_of, positions=_positions, seen_through=_seen_through)
    exec(compile(source, "<cl_array tracer>", "exec"), namespace)
    return namespace.pop("tracer")  # type: ignore[no-any-return]


def tracer_for(roots: Sequence[Node]) -> Tracer:
    """The tracer of graphs that have the operations of this one, and share nodes as it does."""
    writer, seen = _Writer(), {}  # type: ignore[var-annotated]
    parameters = [writer.variable() for _ in roots]
    for root, name in zip(roots, parameters, strict=True):
        writer.match(root, name)
    for root in roots:
        writer.outline(root, seen, "")
    lines = [
        f"def tracer(size, packs, {_listed(parameters)}):",
        *writer.tests,
        f"parts = {{{_listed(writer.names.values())}}}",
        f"if len(parts) != {len(writer.names)}: return",
        *writer.work,
        *writer.candidates(roots, seen),
        f"return ({_listed(writer.marks)}), [{_listed(writer.operands)}], parts, "
        f"({_listed(writer.read)}), ({_listed(writer.moved)}), kept",
    ]
    return _compiled("\n    ".join(lines), tuple(writer.operations))
