"""Turn the device's steps of a plan into kernels, each with the sizes and the arguments of its launch."""

from __future__ import annotations

import ast
import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import cl_core as cl
from cl_array._base.language import clc, compiler
from cl_array._jit.back import layout
from cl_array._jit.back.cores import CoreWriter
from cl_array._jit.back.items import ItemWriter
from cl_array._jit.back.kernels import KernelWriter, Scratch, iterations
from cl_array._jit.back.runtime import Slots
from cl_array._jit.back.scratch import is_private, scratch_sizes
from cl_array._jit.back.steps import Form, Inline, Launch, Team
from cl_array._jit.back.stopping import StoppableWriter
from cl_array._jit.back.syntax import assign, name
from cl_array._jit.back.teams import TeamWriter
from cl_array._jit.ir.expressions import ONE, ZERO, Buffer, Expr, Var, call, const, quotient
from cl_array._jit.ir.kinds import INT, INT64
from cl_array._jit.ir.statements import Body
from cl_array._jit.passes.forms.reshaping import fastest_last, nest_of

BLOCKS_PER_CORE = 16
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
    meets: bool = False
    """Whether its groups wait for each other."""


def _scratch(body: Body) -> dict[Buffer, Expr]:
    sizes = scratch_sizes(body)
    assert sizes is not None
    return {buffer: size for buffer, size in sizes.items() if not is_private(buffer)}


def _on_cpu(device: cl.Device) -> type[KernelWriter]:
    return StoppableWriter if "shared_memory" in device.features else CoreWriter


def write_inline(
    steps: Sequence[Inline], slots: Slots, on_device: Collection[Var], kept: Sequence[Var], device: cl.Device
) -> Written:
    """The kernel of one team. `kept` are the variables that it sets for others."""
    body, vectors = [step.statement for step in steps], {loop for step in steps for loop in step.vectors}
    width, team = max(step.width for step in steps), max(step.team for step in steps)

    def save() -> None:
        for variable in kept:
            writer.lines.append(assign(writer.slot(variable), name(writer.name_of(variable))))

    if device.type == "cpu":
        writer = _on_cpu(device)(body, slots, on_device, vectors)
        writer.scratch = dict.fromkeys(scratch := _scratch(body), Scratch(ONE, ZERO))
    else:
        shared = [each for step in steps for each in step.shared]
        writer = TeamWriter(body, team, slots, on_device, shared, vectors, width, device)
        writer.give_scratch(body, Scratch(ONE, ZERO), ONE)
        writer.kept, scratch = set(kept), writer.memory
        if team is Team.DEVICE:
            writer.enrol()
    for variable in kept:
        writer.fetch(variable)
    if isinstance(writer, TeamWriter) and team is not Team.ITEM:
        every_slot = [Buffer(INT64.dtype, ())]
        writer.watch_failures()
        writer.access(every_slot, (), team)
        writer.body(body)
        if kept:
            writer.access((), every_slot, Team.ITEM)
            writer.by_first(Team.ITEM, save)
    else:
        writer.body(body)
        save()
    groups = const(device.compute_units) if team is Team.DEVICE else ONE
    return Written(writer, (groups,), width, scratch, meets=team is Team.DEVICE)


def _for_teams(step: Launch, slots: Slots, on_device: Collection[Var], device: cl.Device) -> Written:
    """The kernel that gives each iteration to a team of several items."""
    (share,) = (each for each in step.shared if each.within is Team.DEVICE)
    writer = TeamWriter(
        [step.loop], Team.DEVICE, slots, on_device, step.shared, step.vectors, step.width, device
    )
    ids, teams = writer.layout, layout.teams_in_group(share.team, step.width)
    ids.group, ids.groups = writer.geometry(clc.group_id), writer.geometry(clc.num_groups)
    loops, body = nest_of(step.loop, step.depth)
    writer.give_scratch(body, Scratch(ONE, ids.place(share.team, Team.DEVICE)[0]), const(teams))
    writer.watch_failures()
    writer.deal_out(share)
    workers, tasks = Var(INT), quotient(iterations(loops) + teams - 1, teams)
    return Written(writer, (workers,), step.width, writer.memory, workers, tasks)


def write_launch(step: Launch, slots: Slots, on_device: Collection[Var], device: cl.Device) -> Written:
    """The kernel of an independent loop."""
    if step.form not in (Form.ITEMS, Form.BLOCKS):
        return _for_teams(step, slots, on_device, device)
    loops, body = nest_of(step.loop, step.depth)
    loops, on_cpu = loops if step.form is Form.BLOCKS else fastest_last(loops, body), device.type == "cpu"
    writer = (_on_cpu(device) if on_cpu else ItemWriter)([step.loop], slots, on_device, step.vectors)
    scratch = _scratch([step.loop])
    if not scratch and step.form is Form.ITEMS:
        axes = [loops[:-2], loops[-2:-1], loops[-1:]] if len(loops) > _AXES else [[each] for each in loops]
        for axis, part in enumerate(axes):
            writer.position(part, writer.geometry(clc.global_id, axis))
        writer.iteration(body)
        return Written(writer, tuple(map(iterations, axes)), None, {})
    worker, workers = writer.geometry(clc.global_id), Var(INT)
    for buffer, size in scratch.items():
        writer.scratch[buffer] = Scratch(ONE, worker * size) if on_cpu else Scratch(workers, worker)
    share = writer.block_of if step.form is Form.BLOCKS else writer.deal
    if scratch and on_cpu:  # There may be only a worker for each core, so each takes several blocks in turn.
        writer.own.add(block := Var(INT))
        blocks = call(min, INT, iterations(loops), const(BLOCKS_PER_CORE * device.compute_units))
        turns = writer.call(range, *writer.values(worker, blocks, workers))
        writer.loop(block, turns, lambda: share(loops, block, blocks, lambda: writer.body(body)))
    else:
        share(loops, worker, workers, lambda: writer.body(body))
    return Written(writer, (workers,), 1 if on_cpu else None, scratch, workers, iterations(loops))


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
