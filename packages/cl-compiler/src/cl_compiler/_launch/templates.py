"""Describe a launch's arguments for any shape, and write the Python function that launches from that."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from cl_compiler import _settings
from cl_compiler._analysis.preconditions import Preconditions
from cl_compiler._front.entry import Translation
from cl_compiler._ir import nodes
from cl_compiler._ir.operations import LaunchSize
from cl_compiler._ir.types import Memory, Parameter
from cl_compiler._launch.generate import OTHER, Writer
from cl_compiler._launch.planner import Sizes
from cl_compiler._launch.preconditions import misses
from cl_compiler._typing.inputs import ArrayInput, Word
from cl_compiler._typing.layout import FIRST_WORD
from cl_compiler._typing.paths import Path, Step, Test
from cl_core import Event
from cl_core.extend import Launcher, View

_MOST_SHAPES = 16
_OPERAND = re.compile(r"\b[dmop]\d")  # The variables that come from operands.


@dataclass(frozen=True, slots=True)
class Count:
    """The number of elements along some axes of the shape, divided by `per` and rounded up, times `times`."""

    axes: Sizes = ()
    per: int = 1
    times: int = 1
    kind: Any = int
    """The type that it has as an argument."""

    def of(self, shape: Sizes) -> int:
        """Its value for a shape."""
        return -(-math.prod([shape[axis] for axis in self.axes]) // self.per) * self.times


@dataclass(frozen=True, slots=True)
class Operand:
    """The operand at a position, as it is."""

    number: int


@dataclass(frozen=True, slots=True)
class Restrided:
    """The operand at a position, which is a `View`, with other extents and strides."""

    number: int
    extents: tuple[Count, ...]
    strides: tuple[Count | int, ...]
    """A stride that changes is one more number in the shape, where it may be negative."""


Template: TypeAlias = tuple[Any, ...]
"""For each argument: a `Count`, an `Operand`, a `Restrided`, an int, or a tuple of these."""
TemplateLaunch: TypeAlias = Callable[[Sequence[Any], Sizes], Event | int]
"""Takes the operands and the shape, and returns the event, or an int if the variant does not fit."""


def fill(template: Template, operands: Sequence[Any], shape: Sizes) -> tuple[Any, ...]:
    """The arguments that a template stands for."""
    arguments = []
    for entry in template:
        kind = type(entry)
        if kind is Restrided:
            view = operands[entry.number]
            extents = tuple([extent.of(shape) for extent in entry.extents])
            strides = tuple([step if isinstance(step, int) else step.of(shape) for step in entry.strides])
            if view.strides != strides or view.shape != extents:
                view = View(view.allocation, view.offset, extents, strides, view.dtype, view.writable)
            arguments.append(view)
        elif kind is Operand:
            arguments.append(operands[entry.number])
        elif kind is Count:
            arguments.append(entry.kind(entry.of(shape)))
        else:
            arguments.append(fill(entry, operands, shape) if kind is tuple else entry)
    return tuple(arguments)


class _TemplateWriter(Writer):
    """Reads operands and a shape instead of arguments, and so makes no view and tests no size's type."""

    def __init__(self, translation: Translation, lowered: nodes.KernelIR, template: Template) -> None:
        super().__init__(translation, lowered)
        self.template = template
        self.counts: dict[Count, str] = {}
        self.misfits: list[str] = []  # The tests for strides that the variant was not compiled for.

    def entry(self, path: Path) -> Any:
        """The template's entry at the end of a path, or None if the path leads elsewhere."""
        if path.step is Step.ARGUMENT:
            return self.template[path.key]
        parent = None if path.parent is None else self.entry(path.parent)
        return parent[path.key] if type(parent) is tuple and path.step is Step.ITEM else None

    def reach(self, path: Path) -> str:
        match entry := self.entry(path):
            case None:
                return super().reach(path)
            case Operand(number) | Restrided(number):
                return f"o{number}"
        return self.number(entry)

    def number(self, entry: Count | int) -> str:
        if isinstance(entry, int):
            return self.constant(entry)
        if entry not in self.counts:
            self.counts[entry] = f"n{len(self.counts)}"
        return self.counts[entry]

    def formula(self, count: Count) -> str:
        text = " * ".join(f"e{axis}" for axis in count.axes) or "1"
        if count.per != 1:
            text = f"-(-{text} // {self.constant(count.per)})"
        return text if count.times == 1 else f"{text} * {self.constant(count.times)}"

    def restrided(self, array: ArrayInput, entry: Restrided) -> None:
        layout, view, dtype = array.layout, f"o{entry.number}", self.constant(array.layout.dtype)
        self.digests[array] = name = f"m{len(self.digests)}"
        self.lines.append(f"{name} = {view}.allocation")
        for axis, stride in enumerate(entry.strides):
            if isinstance(stride, Count):
                test = f"!= {layout.dtype.itemsize}" if axis == layout.unit_axis else f"% {layout.alignment}"
                self.misfits.append(f"({self.formula(stride)}) {test}")
        self.miss_if(
            f"({view}.dtype is not {dtype} and {view}.dtype != {dtype}) "
            f"or {view}.offset % {layout.alignment} or {view}.writable is not {layout.writable} "
            f"or {name}.device is not device or {name}.access != {layout.access!r}"
        )

    def leaf(self, leaf: Parameter | LaunchSize) -> str:
        source = self.inputs.sources.get(leaf) if isinstance(leaf, Parameter) else None
        if not isinstance(source, Word) or type(entry := self.entry(source.array.path)) is not Restrided:
            return super().leaf(leaf)
        unit = source.array.layout.element.size
        if source.place == FIRST_WORD:
            return f"(o{entry.number}.offset // {unit})"
        word = (*entry.extents, *entry.strides)[source.place - FIRST_WORD - 1]
        if source.place - FIRST_WORD > len(entry.extents):
            word = word // unit if isinstance(word, int) else replace(word, per=unit)
        return self.number(word)

    def allocation(self, buffer: Memory) -> str:
        array = next(array for array in self.digests if array.array.memory is buffer)
        is_restrided = type(self.entry(array.path)) is Restrided
        return self.digests[array] if is_restrided else super().allocation(buffer)


def generate_for_template(
    translation: Translation,
    lowered: nodes.KernelIR,
    preconditions: Preconditions,
    launcher: Launcher,
    template: Template,
    counts: tuple[int, int],
    global_size: tuple[Count, ...],
    group: Sizes,
    target: str | None,
) -> TemplateLaunch:
    """The function that launches a variant which fits some filling of a template.

    `counts` are the numbers of operands and of axes. `group` is in OpenCL's order.
    """
    writer, inputs = _TemplateWriter(translation, lowered, template), translation.inputs
    writer.namespace.update(
        launcher=launcher.__call__, group=group, wait_for=None, compiles_for=_settings.compiles_libraries_for
    )
    # The template fixes its own entries' types and lengths.
    varying = [
        each
        for each in inputs.preconditions
        if (kind := type(writer.entry(each.path))) not in (int, tuple)
        and (kind is not Count or each.test is Test.VALUE)
    ]
    writer.host_objects(f"[{', '.join(f'o{number}' for number in range(counts[0]))}] = operands", varying)
    writer.miss_if(f"not compiles_for({writer.constant(target)})")
    for array in inputs.arrays.values():
        if type(entry := writer.entry(array.path)) is Restrided:
            writer.restrided(array, entry)
        else:
            writer.device_arrays([array])
    writer.extents_and_overlaps()
    items = [writer.number(count) for count in global_size]
    padded = [
        item if size == 1 else f"-(-{item} // {(each := writer.constant(size))}) * {each}"
        for item, size in zip(items[::-1], group, strict=True)
    ]
    conditions = misses(translation, preconditions, writer.leaf, writer.constant)
    of_shape = [each for each in conditions if not _OPERAND.search(each)]
    for condition in conditions:
        if condition not in of_shape:
            writer.miss_if(condition)
    writer.call_launcher()
    # What follows from the shape alone is worked out once for each.
    lines, names = writer.lines, ", ".join(["items", "padded", *writer.counts.values()])
    writer.lines = [
        f"[{', '.join(f'e{axis}' for axis in range(counts[1]))}] = shape",
        *(f"{name} = {writer.formula(count)}" for count, name in writer.counts.items()),
        f"items, padded = ({', '.join(items)},), ({', '.join(padded)},)",
        *(f"if {condition}: return None" for condition in (*writer.misfits, *of_shape)),
    ]
    sizes = writer.constant(functools.lru_cache(_MOST_SHAPES)(writer.function("shape", names)))
    writer.lines = [f"if (sizes := {sizes}(shape)) is None: return {OTHER}", f"{names} = sizes", *lines]
    launch: TemplateLaunch = writer.function("operands, shape")
    return launch
