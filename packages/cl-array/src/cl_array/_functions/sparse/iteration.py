"""Running an iterative method on the device, which decides for itself when to stop.

An iteration is a cycle of phases. Each phase first updates the method's scalars from the sums that the last
one left, and then sweeps over the vectors. Once the status is set, later phases do nothing, so the host may
enqueue many iterations before it looks. A small system runs its iterations inside one kernel of one group.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cl_array._array.clarray import CLArray
from cl_array._array.creation import asarray, zeros
from cl_array._base import tuning
from cl_array._base.dtypes import FLOAT64, fitted
from cl_array._base.groups import launch_groups
from cl_array._base.language import clc, compiler
from cl_array._base.layout import pieces
from cl_array._base.tuning import is_cpu
from cl_array._functions.kernels import kernel
from cl_array._functions.sparse.matrix import Compressed
from cl_array._functions.sparse.rows import sum_of_terms

RUNNING, CONVERGED, EXHAUSTED = 2, 0, 1
"""The statuses. A breakdown is SciPy's negative code for it."""

_FEWEST_ITERATIONS, _MOST_ITERATIONS = 8, 64  # Between two looks at the status.

Operator = Compressed | Callable[[CLArray], Any]


class State(NamedTuple):
    """The scalars of a method."""

    status: Any
    count: Any
    """The iterations that have begun."""
    rho: Any
    alpha: Any
    beta: Any
    omega: Any


class Goal(NamedTuple):
    """When to stop."""

    residual: Any
    iterations: Any
    tiny: Any
    """A smaller divisor is a breakdown."""


class Phase(NamedTuple):
    """A step of a method. Its functions are in the kernel language, and name vectors by their rows."""

    sweep: Callable[[Any, Any, State], tuple[Any, Any]]
    """Takes the vectors, a position and the state, and gives that position's terms of two sums."""
    settle: Callable[[State, Any, Any, Goal], State] | None = None
    """Takes the last phase's sums, and gives the new state."""
    product: Callable[[], tuple[int, int, int]] | None = None
    """Gives an operator's number, the vector to apply it to first, and the vector for the result."""


def _add_pairs(one: Any, other: Any) -> Any:
    return one[0] + other[0], one[1] + other[1]


def _of_group(one: Any, other: Any, alone: Any) -> Any:
    return (one, other) if alone else clc.group_reduce(_add_pairs, (one, other))


def _load(counts: Any, numbers: Any, sums: Any, slot: Any, alone: Any) -> Any:
    """The state that a phase left, and its two sums."""
    one = other = sums.dtype.type(0)
    for group in range(clc.local_id(0), sums.shape[2], clc.local_size(0)):
        one, other = one + sums[slot, 0, group], other + sums[slot, 1, group]
    rho, alpha, beta, omega = numbers[slot]
    return State(int(counts[slot, 0]), int(counts[slot, 1]), rho, alpha, beta, omega), *_of_group(
        one, other, alone
    )


def _store(counts: Any, numbers: Any, sums: Any, slot: Any, state: State, one: Any, other: Any) -> None:
    if clc.local_id(0) == 0:
        sums[slot, 0, clc.group_id(0)], sums[slot, 1, clc.group_id(0)] = one, other
    if clc.global_id(0) == 0:
        counts[slot, 0], counts[slot, 1] = state.status, state.count
        for place, number in enumerate(state[2:]):
            numbers[slot, place] = number


def _sweep(sweep: Any, vectors: Any, state: State, zero: Any, alone: Any) -> Any:
    """This group's share of a sweep, and its sums."""
    length, number, wide = vectors.shape[1], vectors.dtype.type, zero.dtype.type
    narrow = State(state.status, state.count, *[number(each) for each in state[2:]])
    one = other = zero
    if alone:
        share = (length + clc.num_groups(0) - 1) // clc.num_groups(0)
        start = share * clc.group_id(0)
        for place in compiler.independent(range(start, min(start + share, length))):
            terms = sweep(vectors, place, narrow)
            one, other = one + wide(terms[0]), other + wide(terms[1])
    else:
        for place in range(clc.global_id(0), length, clc.global_size(0)):
            terms = sweep(vectors, place, narrow)
            one, other = one + wide(terms[0]), other + wide(terms[1])
    return _of_group(one, other, alone)


def _run_phase(
    sweep: Any, settle: Any, vectors: Any, scalars: Any, slot: Any, goal: Goal, alone: clc.Const
) -> None:
    """Every group works the state out for itself. Phases alternate between two slots of the scalars."""
    counts, numbers, sums = scalars
    state, one, other = _load(counts, numbers, sums, slot, alone)
    if settle is not None and state.status == RUNNING:
        state = settle(state, one, other, goal)
    if state.status == RUNNING:
        one, other = _sweep(sweep, vectors, state, sums.dtype.type(0), alone)
    _store(counts, numbers, sums, 1 - slot, state, one, other)


@functools.cache
def _launcher(sweep: Any, settle: Any) -> Callable[..., Any]:
    """A kernel for one phase. A shared one would search its variants at each launch."""
    return functools.partial(kernel(_run_phase, across_items=False), sweep, settle)


@kernel(across_items=False)
def _run_cycles(
    phases: Any,
    matrices: Any,
    vectors: Any,
    scalars: Any,
    slot: Any,
    goal: Goal,
    cycles: Any,
    alone: clc.Const,
) -> None:
    """One group runs whole iterations."""
    counts, numbers, sums = scalars
    state, one, other = _load(counts, numbers, sums, slot, alone)
    for _ in range(cycles):
        for phase in phases:
            if phase.settle is not None and state.status == RUNNING:
                state = phase.settle(state, one, other, goal)
            if state.status == RUNNING:
                if phase.product is not None:
                    which, source, target = phase.product()
                    matrix, x = matrices[which], vectors[source]
                    if not alone:
                        clc.barrier()
                    for row in range(clc.local_id(0), len(x), 1 if alone else clc.local_size(0)):
                        vectors[target, row] = sum_of_terms(
                            matrix, matrix.indptr[row], matrix.indptr[row + 1], x
                        )
                one, other = _sweep(phase.sweep, vectors, state, sums.dtype.type(0), alone)
        if state.status != RUNNING:
            break
    _store(counts, numbers, sums, 1 - slot, state, one, other)


def apply(operator: Operator, x: CLArray, out: CLArray) -> None:
    """Write an operator's product with a vector."""
    if isinstance(operator, Compressed):
        operator._by_rows().multiply(operator.data, x, out)
        return
    result = asarray(operator(x), device=x.device)
    if result.shape not in (x.shape, (*x.shape, 1)) or not np.can_cast(result.dtype, x.dtype, "same_kind"):
        raise ValueError(
            f"an operator gave {result.dtype} of shape {result.shape} for {x.dtype} of shape {x.shape}"
        )
    out[...] = result.reshape(x.shape)


def iterate(
    phases: tuple[Phase, ...],
    operators: tuple[Operator, ...],
    vectors: CLArray,
    goal: Goal,
    after_each: Callable[[], object] | None,
) -> int:
    """Run a method until it stops, and return its status. The last phase's sweep also starts it."""
    device, length = vectors.device, vectors.shape[1]
    alone, size = is_cpu(device), 1 if is_cpu(device) else tuning.group_size(device)
    matrices = [each for each in operators if isinstance(each, Compressed)]
    work = length + sum(each.nnz for each in matrices)
    limit = tuning.CPU_SOLVER_KERNEL_UP_TO if alone else tuning.GPU_SOLVER_KERNEL_UP_TO
    is_small = len(matrices) == len(operators) and work <= limit
    groups = min(pieces(length, tuning.CPU_SHARE // 4 if alone else size), 4 * device.compute_units)
    groups = 1 if is_small else groups
    wide = np.promote_types(vectors.dtype, fitted(FLOAT64, device)) if alone else vectors.dtype
    counts = asarray([[RUNNING, 0]] * 2, device=device)
    scalars = counts, zeros((2, 4), wide, device=device), zeros((2, 2, groups), wide, device=device)

    def launch(kernel: Any, *arguments: Any) -> None:
        launch_groups(kernel, device, groups, size, *arguments)

    rows, slot, done = list(vectors), 1, 0
    launch(_launcher(phases[-1].sweep, None), vectors, scalars, 0, goal, alone)
    while True:
        if is_small:
            cycles = 1 if after_each else tuning.SOLVER_KERNEL_WORK // (work + size * len(phases) * 16)
            entries = tuple(each._by_rows().entries(each.data) for each in matrices)
            launch(_run_cycles, phases, entries, vectors, scalars, slot, goal, cycles, alone)
            slot = 1 - slot
        else:
            cycles = 1 if after_each else min(max(done // 8, _FEWEST_ITERATIONS), _MOST_ITERATIONS)
            cycles = min(cycles, goal.iterations + 1 - done)
            for phase in phases * cycles:
                if phase.product is not None:
                    which, source, target = phase.product()
                    apply(operators[which], rows[source], rows[target])
                launch(_launcher(phase.sweep, phase.settle), vectors, scalars, slot, goal, alone)
                slot = 1 - slot
        done += cycles
        if (status := int(counts.get()[slot, 0])) != RUNNING:
            return status
        if after_each:
            after_each()
