"""Choices that affect only speed, for each kind of device. docs/checks.md gives the reasons."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from cl_compiler._ir import nodes, walk
from cl_compiler._ir.operations import ITEM_IDS, Builtin, Op
from cl_compiler._ir.types import Space, Type, Value
from cl_core import Device
from cl_core.extend import quirks

_GATHER = 4
"""What a masked gather costs, in operations on floats."""
_SLOW_OPERATION = 8
_SINGLE_INSTRUCTIONS = {"ceil", "copysign", "fabs", "floor", "fma", "fmax", "fmin", "rint", "trunc"}
_LONGEST_WIDENED = 300
_LONGEST_DOUBLED = 5_000
"""A second copy of a longer kernel would cost the driver many seconds."""


@dataclass(frozen=True, slots=True)
class Tuning:
    """The choices that depend on the device."""

    group_tests: bool
    """Whether to write the whole kernel twice, which keeps the inner groups on a CPU's vector path."""
    masks_cost: bool
    """Whether it pays to remove the test that stops padding items."""
    sets_lanes: bool
    """Whether the driver takes a hint on how many items to run in one vector."""
    narrows: bool
    """Whether to count and compare in 32 bits."""
    widens_private: bool
    """Whether to keep the elements of short private arrays in 32 bits."""
    defers_failures: bool
    """Whether loops over data run faster with no exit for a failure, and so with no branch in a check."""
    vector_bits: int
    """The size of a vector register, or 0 where we write no vector code."""
    vectorises_rows: bool
    """Whether our vectors of work-items are also for launches with several axes and no loops."""
    own_functions: bool
    """Whether our formulas for `sin`, `pow` and others beat the driver's."""


def vector_bits(device: Device) -> int:
    """Only the drivers on which our vector code is fuzzed get any."""
    driver = quirks(device)
    is_fuzzed = driver.driver == "intel-cpu" or (driver.driver == "pocl" and driver.version >= (7,))
    return device.vector_bits if is_fuzzed and device.type == "cpu" else 0


def vectorises_rows(device: Device) -> bool:
    """Intel's runtime is faster there, with its masked vector for the tail of each row."""
    return quirks(device).driver != "intel-cpu"


def tuning_for(device: Device, kernel: nodes.KernelIR) -> Tuning:
    on_cpu = device.type == "cpu"
    return Tuning(
        group_tests=on_cpu and len(walk.walk(kernel.body)) <= _LONGEST_DOUBLED,
        # Such a driver turns the test for padding into the bound of its loop over a group.
        masks_cost=on_cpu and not quirks(device).bounds_loops_by_ids,
        sets_lanes=on_cpu and "cl_intel_vec_len_hint" in device.extensions,
        narrows=not on_cpu,
        widens_private=not on_cpu,
        defers_failures=not on_cpu,
        vector_bits=vector_bits(device),
        vectorises_rows=vectorises_rows(device),
        own_functions=quirks(device).driver == "pocl" and vector_bits(device) > 0,
    )


def choose_lanes(body: nodes.Body) -> int | None:
    """How many items a CPU should run in one vector, or None to leave that to the driver."""
    statements = walk.walk(body)
    kinds = set(map(type, statements))
    if not kinds.isdisjoint((nodes.Barrier, nodes.SubGroup, nodes.Call)):
        return None
    if nodes.For in kinds and (loaded := _loaded_counters(statements)):
        # A wider vector would only wait longer for the longest of its items' loops.
        return 1 if nodes.Loop not in kinds and _mostly_loads(statements, loaded) else None
    # Two vectors at a time hide the latency of long chains of arithmetic, unless they run out of registers.
    chained = nodes.Loop in kinds or any(map(is_slow, statements))
    plain = all(
        type(step) is not nodes.Atomic and step.memory.space is Space.GLOBAL
        for step in statements
        if isinstance(step, nodes.Load | nodes.Store | nodes.Atomic)
    )
    types = Counter(step.result.type for step in statements if type(step) is nodes.Compute)
    roomy = len(statements) <= _LONGEST_WIDENED and types[Type.F64] <= types[Type.F32]
    return 16 if chained and plain and roomy else None


def is_slow(step: nodes.Statement) -> bool:
    if type(step) is not nodes.Compute or not step.result.type.is_float:
        return False
    return step.op is Op.DIV or (type(step.op) is Builtin and step.op.value not in _SINGLE_INSTRUCTIONS)


def _loaded_counters(statements: nodes.Body) -> set[Value]:
    """The counters of the loops whose bounds each item reads from memory."""
    varying: set[Value] = set()
    loaded: set[Value] = set()
    for step in statements:
        operands = [operand for operand in walk.operands(step) if type(operand) is Value]
        results = (step.counter,) if type(step) is nodes.For else walk.results(step)
        is_id = type(step) is nodes.Query and step.op in ITEM_IDS
        if is_id or not varying.isdisjoint(operands):
            varying.update(results)
            if type(step) is nodes.Load or not loaded.isdisjoint(operands):
                loaded.update(results)
    return loaded.intersection(step.counter for step in statements if type(step) is nodes.For)


def _mostly_loads(statements: nodes.Body, loaded: set[Value]) -> bool:
    """Whether the innermost loops are over such counters, and do little but load, as in a sparse product.

    Vector code for them is masked gathers, which take several times as long as a plain loop over a row.
    """
    ragged = False
    for loop in statements:
        if type(loop) is not nodes.For:
            continue
        inside = walk.walk(loop.body)
        if any(type(step) is nodes.For for step in inside):
            continue
        loads = sum(type(step) is nodes.Load for step in inside)
        work = sum(
            _SLOW_OPERATION if is_slow(step) else 1
            for step in inside
            if type(step) is nodes.Compute and step.result.type.is_float
        )
        if loop.counter in loaded and work < _GATHER * loads:
            ragged = True
        elif work:
            return False
    return ragged
