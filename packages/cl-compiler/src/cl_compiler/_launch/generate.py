"""Write the Python function that checks a launch against one compiled variant, and enqueues it."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Callable, Iterable, Sequence
from types import CodeType
from typing import Any, NoReturn, TypeAlias

import numpy as np

import cl_core as cl
from cl_compiler._analysis.preconditions import Preconditions
from cl_compiler._collective.seeds import next_launch_seed
from cl_compiler._front.entry import Translation
from cl_compiler._ir import nodes, walk
from cl_compiler._ir.operations import LaunchSize, QueryOp
from cl_compiler._ir.types import Memory, Parameter, Type
from cl_compiler._launch.planner import Planner
from cl_compiler._launch.preconditions import misses
from cl_compiler._typing import formulas
from cl_compiler._typing.formulas import Formula
from cl_compiler._typing.inputs import ArrayInput, GlobalSize, Seed, Word, has_other_arithmetic
from cl_compiler._typing.layout import digest
from cl_compiler._typing.paths import Path, Precondition, Step, Test, same
from cl_core.extend import Launcher, View, overlap, stage, view_of

LaunchFunction: TypeAlias = Callable[[tuple[Any, ...], Any, Any, Any], cl.Event | int]
"""Takes the flat arguments, both sizes and `wait_for`, and returns the event. If the variant does not fit, it
returns a miss: the index in `Inputs.preconditions` of the one that failed, or OTHER."""
WaitFor: TypeAlias = cl.Event | Sequence[cl.Event] | None
OTHER = -1
PROBE = object()
"""Asks for FITS or a miss, with no launch. As `wait_for` it tests sizes too; as `global_size` it does not."""
FITS = -2

# Only numbered names enter the text. Whatever the user wrote is passed as an object.
_TESTS = {
    Test.IDENTITY: "{0} is not {1}",
    Test.TYPE: "type({0}) is not {1}",
    Test.VALUE: "{0} is not {1} and not same({0}, {1})",
    Test.LENGTH: "len({0}) != {1}",
    Test.LACKS: "{1} in {0}",
}
_STEPS = {Step.ATTRIBUTE: "getattr({0}, {1})", Step.ITEM: "{0}[{1}]", Step.CALL: "{1}({0})"}
_PLAIN_ATTRIBUTES = frozenset({"__code__", "__globals__", "__closure__", "cell_contents"})


def _is_host_array(value: object, dtype: np.dtype[Any], ndim: int) -> bool:
    if not isinstance(value, np.ndarray) or has_other_arithmetic(value):
        return False
    return value.ndim == ndim and (value.dtype == dtype or value.dtype.newbyteorder("=") == dtype)


def _launch_nothing(device: cl.Device, wait_for: Any) -> cl.Event:
    return cl.queue(device).marker(wait_for)


def refuse_integer(parameters: Sequence[Parameter], values: Sequence[Any]) -> NoReturn:
    for parameter, value in zip(parameters, values, strict=True):
        if parameter.type is Type.I64 and Type.I64.wrap(int(value)) != value:
            problem = f"argument `{parameter.name}` is {value}, and a Python int has 64 bits in a kernel"
            raise OverflowError(f"{problem}. Pass it as np.uint64 or as a float.") from None
    raise


@functools.lru_cache(512)
def _compile(source: str) -> CodeType:
    return compile(source, "<cl_compiler launch>", "exec")


class Writer:
    """The lines of a launch function, and the objects that they name."""

    def __init__(self, translation: Translation, lowered: nodes.KernelIR) -> None:
        self.inputs, self.device, self.kernel = translation.inputs, translation.device, lowered
        self.lines: list[str] = []
        self.names: dict[Path, str] = {}
        self.digests: dict[ArrayInput, str] = {}
        self.namespace: dict[str, Any] = {
            "current_device": cl.device,
            "device": self.device,
            "digest": digest,
            "is_host_array": _is_host_array,
            "launch_nothing": _launch_nothing,
            "next_launch_seed": next_launch_seed,
            "overlap": overlap,
            "PROBE": PROBE,
            "PackError": struct.error,
            "refuse_integer": functools.partial(refuse_integer, lowered.parameters),
            "same": same,
            "stage": stage,
            "view_of": view_of,
        }

    def constant(self, value: Any) -> str:
        name = f"c{len(self.namespace)}"
        self.namespace[name] = value
        return name

    def reach(self, path: Path) -> str:
        """The variable that holds the object at the end of a path."""
        if path.step is Step.ARGUMENT:
            return f"a{path.key}"
        if path not in self.names:
            if path.parent is None:
                self.names[path] = self.constant(path.key)
                return self.names[path]
            parent = self.reach(path.parent)
            if path.step is Step.ATTRIBUTE and path.key in _PLAIN_ATTRIBUTES:
                found = f"{parent}.{path.key}"
            else:
                found = _STEPS[path.step].format(parent, self.constant(path.key))
            self.names[path] = f"p{len(self.names)}"
            self.lines.append(f"{self.names[path]} = {found}")
        return self.names[path]

    def miss_if(self, condition: str, miss: int = OTHER) -> None:
        self.lines.append(f"if {condition}: return {miss}")

    def host_objects(self, first_line: str, preconditions: Sequence[Precondition]) -> None:
        """Find and test each host object. An exception is a miss, and compiling again then explains it."""
        self.lines.append(first_line)
        for place, precondition in enumerate(preconditions):
            self.miss_if(
                _TESTS[precondition.test].format(
                    self.reach(precondition.path), self.constant(precondition.expected)
                ),
                place,
            )
        for source in (*self.inputs.arrays, *self.inputs.sources.values()):
            if isinstance(source, Path):
                self.reach(source)
        self.lines = ["try:", *(f"    {line}" for line in self.lines), f"except Exception: return {OTHER}"]

    def take_digest(self, entry: ArrayInput, expression: str) -> None:
        self.digests[entry] = name = f"d{len(self.digests)}"
        self.lines.append(f"{name} = {expression}")
        self.miss_if(f"{name}[0] is not {self.constant(entry.layout)}")

    def device_arrays(self, entries: Sequence[ArrayInput]) -> None:
        for entry in entries:
            name = self.reach(entry.path)
            usual = name if entry.viewer is View else f"{name}.__cl_view__()"
            self.lines += [
                f"if type({name}) is {self.constant(entry.viewer)}: view = {usual}",
                f"elif (view := view_of({name})) is None: return {OTHER}",
            ]
            self.take_digest(entry, "view.memo or digest(view)")
        if not entries:
            self.miss_if("current_device() is not device")

    def host_arrays(self, entries: Sequence[ArrayInput]) -> None:
        names = [self.reach(entry.path) for entry in entries]
        for name, entry in zip(names, entries, strict=True):
            self.miss_if(
                f"not is_host_array({name}, {self.constant(entry.layout.dtype)}, {entry.layout.ndim})"
            )
        self.lines.append(f"staging = stage(device, [{', '.join(names)}])")
        for place, entry in enumerate(entries):
            self.take_digest(entry, f"digest(staging.views[{place}])")

    def leaf(self, leaf: Parameter | LaunchSize) -> str:
        """The expression for what the kernel gets."""
        if isinstance(leaf, LaunchSize):
            size = f"group[{leaf.axis}]"
            return size if leaf.op is QueryOp.LOCAL_SIZE else f"padded[{leaf.axis}] // {size}"
        if isinstance(measured := self.kernel.measures.get(leaf), LaunchSize):
            return self.leaf(measured)
        if measured is not None:
            return f"{self.allocation(measured)}.nbytes"
        match source := self.inputs.sources[leaf]:
            case Word(array, place):
                return f"{self.digests[array]}[{place}]"
            case GlobalSize(axis):
                return f"items[{axis}]"
            case Seed():
                return "next_launch_seed()"
        return self.reach(source)

    def allocation(self, buffer: Memory) -> str:
        return next(f"{name}[1]" for entry, name in self.digests.items() if entry.array.memory is buffer)

    def evaluate(self, given: Iterable[Formula], finish: Callable[..., Any]) -> str:
        """The expression that applies `finish` to the values of formulas."""
        given = tuple(given)
        leaves = list(dict.fromkeys(leaf for formula in given for leaf in formulas.leaves(formula)))

        @functools.lru_cache(64)
        def work_out(*values: Any) -> Any:
            known = dict(zip(leaves, map(int, values), strict=True))
            return finish(*(formulas.evaluate(formula, known.__getitem__).value for formula in given))

        return f"{self.constant(work_out)}({', '.join(map(self.leaf, leaves))})"

    def extents_and_overlaps(self) -> None:
        for formula, extent in self.inputs.required_extents.items():
            found = self.leaf(formula) if isinstance(formula, Parameter) else self.evaluate([formula], int)
            self.miss_if(f"{found} != {extent}")
        for one, other in self.inputs.required_disjoint:
            self.miss_if(f"overlap({self.reach(one)}, {self.reach(other)})")

    def enqueue(self, misses: list[str]) -> None:
        self.lines += [
            f"if padded is None: return {FITS} if wait_for is PROBE else launch_nothing(device, wait_for)",
            *(f"if {condition}: return {OTHER}" for condition in misses),
            f"if wait_for is PROBE: return {FITS}",
        ]
        self.call_launcher()

    def call_launcher(self) -> None:
        allocations = "".join(f"{self.allocation(memory)}, " for memory in self.kernel.buffers)
        sizes = "padded, group"
        if self.kernel.whole_groups:
            counts = (self.leaf(LaunchSize(QueryOp.NUM_GROUPS, axis)) for axis in range(self.kernel.rank))
            sizes = f"({', '.join(counts)},), {(1,) * self.kernel.rank}"
        local_bytes = ""
        for memory in self.kernel.local_pointers:
            extents, itemsize = self.inputs.local_bytes[memory]
            local_bytes += (
                self.evaluate(extents, functools.partial(_local_bytes, memory.name, itemsize)) + ", "
            )
        self.lines += [
            f"scalars = ({''.join(self.leaf(parameter) + ', ' for parameter in self.kernel.parameters)})",
            f"try: event = launcher(({allocations}), ({local_bytes}), scalars, {sizes}, wait_for)",
            "except PackError: refuse_integer(scalars)",
        ]

    def function(self, parameters: str, result: str = "event") -> Any:
        body = "\n    ".join([*self.lines, f"return {result}"])
        exec(_compile(f"def launch({parameters}):\n    {body}"), self.namespace)
        return self.namespace.pop("launch")


def _local_bytes(name: str, itemsize: int, *shape: int) -> int:
    if min(shape) < 0:
        raise ValueError(f"the local array{f' `{name}`' if name else ''} has the negative shape {shape}")
    return itemsize * math.prod(shape)


def generate(
    translation: Translation,
    lowered: nodes.KernelIR,
    preconditions: Preconditions,
    count: int,
    launcher: Launcher,
    planner: Planner,
) -> LaunchFunction:
    """The launch function of a variant that takes `count` flat arguments."""
    writer = Writer(translation, lowered)
    writer.namespace.update(launcher=launcher.__call__, planner=planner)
    entries = translation.inputs.arrays.values()
    on_host = [entry for entry in entries if entry.on_host]
    unpacking = f"[{', '.join(f'a{place}' for place in range(count))}] = arguments"
    writer.host_objects(unpacking, translation.inputs.preconditions)
    writer.device_arrays([entry for entry in entries if not entry.on_host])
    if on_host:
        writer.host_arrays(on_host)
    writer.extents_and_overlaps()
    # A user's sizes must be checked even if they equal the last ones, as 4.0 equals 4.
    differs = "!=" if translation.library else "is not"
    writer.lines += [
        "last_global, last_local, plan = planner.last",
        f"if global_size {differs} last_global or local_size {differs} last_local:",
        f"    if global_size is PROBE: return {FITS}",
        "    plan = planner.plan(global_size, local_size)",
        f"    if plan is None: return {OTHER}",
        "items, padded, group = plan",
    ]
    writer.enqueue(misses(translation, preconditions, writer.leaf, writer.constant))
    if on_host:
        written = walk.written_buffers(lowered)
        writer.lines += [
            f"staging.finish({[entry.array.memory in written for entry in on_host]})",
            "event.wait()",
        ]
    launch: LaunchFunction = writer.function("arguments, global_size, local_size, wait_for")
    return launch
