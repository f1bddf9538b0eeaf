"""Turn the device's steps of a plan into kernels, each with the sizes and the arguments of its launch."""

from __future__ import annotations

import ast
import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from cl_array._base.language import clc, compiler
from cl_array._jit.back.groups import GroupWriter
from cl_array._jit.back.kernels import KernelWriter, Scratch, iterations
from cl_array._jit.back.runtime import Slots
from cl_array._jit.back.scratch import is_private, scratch_sizes
from cl_array._jit.back.steps import Form, Inline, Launch
from cl_array._jit.back.syntax import assign, name
from cl_array._jit.ir.expressions import ONE, ZERO, Buffer, Expr, Var
from cl_array._jit.ir.kinds import INT
from cl_array._jit.ir.statements import Body
from cl_array._jit.passes.forms.reshaping import fastest_last, nest_of

_AXES = 3


@dataclass(frozen=True)
class Written:
    """A kernel's syntax, and how to launch it."""

    writer: KernelWriter
    global_size: tuple[Expr, ...]
    """Of work-items, or with a `local_size`, of groups."""
    local_size: int | None
    scratch: dict[Buffer, Expr]
    """The elements of each scratch array for one worker: an item or group that takes iterations in turn."""
    workers: Var | None = None
    """What the host sets to the number of workers, which is at most `tasks`."""
    tasks: Expr = ONE


def _scratch(writer: KernelWriter, body: Body) -> dict[Buffer, Expr]:
    common = writer.common(body) if isinstance(writer, GroupWriter) else set()
    sizes = scratch_sizes(body)
    assert sizes is not None
    return {buffer: size for buffer, size in sizes.items() if buffer in common or not is_private(buffer)}


def write_inline(
    steps: Sequence[Inline], slots: Slots, on_device: Collection[Var], kept: Sequence[Var]
) -> Written:
    """The kernel of one work-item or one work-group. `kept` are the variables that it sets for others."""
    body = [step.statement for step in steps]
    width = max(step.width for step in steps)
    if width > 1:
        writer: KernelWriter = GroupWriter(
            body, slots, on_device, [each for step in steps for each in step.shared]
        )
    else:
        writer = KernelWriter(body, slots, on_device, {loop for step in steps for loop in step.vectors})
    scratch = _scratch(writer, body)
    writer.scratch = dict.fromkeys(scratch, Scratch(ONE, ZERO))
    for variable in kept:
        writer.fetch(variable)

    def save() -> None:
        for variable in kept:
            writer.lines.append(assign(writer.slot(variable), name(writer.name_of(variable))))

    if isinstance(writer, GroupWriter):
        writer.kept = set(kept)
        writer.body(body)
        if kept:  # Every item has read the slots by now.
            writer.lines.append(ast.Expr(writer.call(clc.barrier)))
            writer.first_item(save)
    else:
        writer.body(body)
        save()
    return Written(writer, (ONE,), width, scratch)


def write_launch(step: Launch, slots: Slots, on_device: Collection[Var], on_cpu: bool) -> Written:
    """The kernel of an independent loop."""
    loops, body = nest_of(step.loop, step.depth)
    loops, is_group = (
        loops if step.form is Form.BLOCKS else fastest_last(loops, body),
        step.form is Form.GROUPS,
    )
    if is_group:
        writer: KernelWriter = GroupWriter([step.loop], slots, on_device, step.shared)
    else:
        writer = KernelWriter([step.loop], slots, on_device, step.vectors)
    scratch = _scratch(writer, [step.loop])
    local_size = step.width if is_group else 1 if on_cpu else None
    if not scratch and step.form is Form.ITEMS:
        axes = [loops[:-2], loops[-2:-1], loops[-1:]] if len(loops) > _AXES else [[each] for each in loops]
        for axis, part in enumerate(axes):
            writer.position(part, writer.geometry(clc.global_id, axis))
        writer.iteration(body)
        return Written(writer, tuple(map(iterations, axes)), None, {})
    worker, workers = writer.geometry(clc.group_id if is_group else clc.global_id), Var(INT)
    for buffer, size in scratch.items():
        is_interleaved = not on_cpu and not is_group
        writer.scratch[buffer] = Scratch(workers, worker) if is_interleaved else Scratch(ONE, worker * size)

    def iteration() -> None:
        writer.body(body)
        if isinstance(writer, GroupWriter):
            writer.barrier()

    if step.form is Form.BLOCKS:
        writer.block_of(loops, worker, workers, iteration)
    else:
        writer.deal(loops, worker, workers, iteration)
    return Written(writer, (workers,), local_size, scratch, workers, iterations(loops))


class _Key:
    """A kernel's syntax, compared by its text and the objects that it names."""

    def __init__(self, writer: KernelWriter) -> None:
        self.node, self.namespace = writer.function(), writer.namespace
        self._identity = ast.dump(self.node), *map(id, self.namespace.values())

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Key) and self._identity == other._identity


@functools.lru_cache(2048)
def _kernel(key: _Key, **options: Any) -> Any:
    return compiler.library_kernel(boundscheck=False, ordered=True, **options)(
        compiler.generated(key.node, key.namespace)
    )


def kernel_of(writer: KernelWriter, **options: Any) -> Any:
    """The kernel that a writer has written. Equal syntax gives one kernel, and so one compilation."""
    return _kernel(_Key(writer), **options)
