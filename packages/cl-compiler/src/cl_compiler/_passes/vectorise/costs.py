"""Choose the widths of a loop's vectors, or none where scalar code is about as fast."""

from __future__ import annotations

from cl_compiler._analysis import polynomials
from cl_compiler._analysis.lanes import Lanes, Unsuitable
from cl_compiler._analysis.polynomials import Polynomial
from cl_compiler._analysis.preconditions import Preconditions
from cl_compiler._ir import nodes, walk
from cl_compiler._ir.operations import Builtin, LaunchSize, Op, QueryOp
from cl_compiler._ir.types import Constant
from cl_compiler._passes.tuning import is_slow
from cl_compiler._passes.vectorise.accesses import spacing
from cl_compiler._passes.vectorise.arithmetic import LANE_BY_LANE

_WIDEST, _NARROWEST = 16, 4
_LONGEST = 3_000
"""A second copy of a longer body would cost the driver many seconds."""
_LONGEST_DOUBLED = 300
"""Two registers for each value hide the latency of long chains of arithmetic, until the registers run out."""
_LONGEST_STAGED = 60
_INNER_ITERATIONS = 8
_LEAST_GAIN = 1.2
_FEWEST_ITEMS, _FEWEST_ITEMS_WITH_LOOPS = 8192, 256
_SHORTEST_ROW = 16
# Costs, in simple instructions.
_FUNCTION, _DIVISION, _ATOMIC = 20, 6, 20


def loop_widths(lanes: Lanes, register: int, has_totals: bool) -> list[int]:
    """The lanes of each vector loop to write, widest first. A narrower one takes what a wider one leaves."""
    steps = walk.walk(lanes.loop.body)
    if has_loops(steps):
        return [_doubled(lanes, register, _LONGEST_DOUBLED)]
    narrow = _narrowest(lanes, steps, register)
    if len(steps) > _LONGEST_STAGED or narrow == _WIDEST:
        return [narrow]
    if any(map(is_slow, steps)):
        return [2 * narrow, narrow]
    return [_WIDEST, narrow] if has_totals else [narrow]


def item_widths(lanes: Lanes, register: int, rank: int) -> list[int]:
    """The lanes for work-items, widest first. With several axes, every row has a tail."""
    # AVX-512 has four times the room of AVX2 in its registers.
    width = _doubled(lanes, register, _LONGEST_DOUBLED * (4 if register >= 512 else 1))
    steps = walk.walk(lanes.loop.body)
    is_staged = rank > 1 and width == _WIDEST and len(steps) <= _LONGEST_DOUBLED and not has_loops(steps)
    return [width, _NARROWEST] if is_staged else [width]


def _doubled(lanes: Lanes, register: int, longest: int) -> int:
    """The lanes for iterations that are many, or long."""
    steps = walk.walk(lanes.loop.body)
    narrow = _narrowest(lanes, steps, register)
    return min(2 * narrow, _WIDEST) if len(steps) <= longest else narrow


def has_loops(steps: nodes.Body) -> bool:
    return any(type(step) in (nodes.For, nodes.Loop) for step in steps)


def _narrowest(lanes: Lanes, steps: nodes.Body, register: int) -> int:
    """The lanes that fill a register with a loop's widest data. Raises Unsuitable if they do not pay."""
    data = [value for step in steps if type(step) is nodes.Store for value in step.values]
    for step in steps:
        data += (each for each in walk.results(step) if each.type.is_float or type(step) is nodes.Load)
    bits = max((each.type.bits for each in data if each in lanes.varying), default=32)
    width = min(max(register // bits, _NARROWEST), _WIDEST)
    if len(steps) > _LONGEST or not pays(lanes, width, register):
        raise Unsuitable
    return width


def is_large(preconditions: Preconditions, rank: int, with_loops: bool) -> bool:
    """Whether a launch is worth the longer build of vector code. If not, a larger one will compile again."""
    items = polynomials.constant(1)
    for axis in range(rank):
        for op in (QueryOp.LOCAL_SIZE, QueryOp.NUM_GROUPS):
            items = polynomials.multiply(items, {(preconditions.atom(LaunchSize(op, axis)),): 1})
    row: Polynomial = {(preconditions.atom(LaunchSize(QueryOp.LOCAL_SIZE, 0)),): 1}
    fewest = _FEWEST_ITEMS_WITH_LOOPS if with_loops else _FEWEST_ITEMS
    for size, least in ((items, fewest), (row, _SHORTEST_ROW)):
        if preconditions.allows(is_less := polynomials.subtract(polynomials.constant(least), size, -1)):
            preconditions.require([is_less])
            return False
    return True


def pays(lanes: Lanes, width: int, register: int) -> bool:
    scalar, vector = _costs(lanes, lanes.loop.body, width, register)
    return (scalar + 1) * width >= _LEAST_GAIN * (vector + 1)


def _costs(lanes: Lanes, body: nodes.Body, width: int, register: int) -> tuple[float, float]:
    """The cost of a body for one lane in scalar code, and for all lanes in vector code."""
    scalar = vector = 0.0
    for step in body:
        if type(step) not in walk.BODIES:
            one, every = _cost(lanes, step, width, register)
        elif step in lanes.retried:
            one, every = 1, 2
        else:
            inner = [_costs(lanes, arm, width, register) for arm in walk.bodies(step)]
            one, every = (1 + sum(each) for each in zip(*inner, strict=True))
            if type(step) is nodes.If and step.condition in lanes.varying:
                one, every = 0.6 * one + 2, every + 2  # Scalar code takes one side, but may mispredict.
            elif isinstance(step, nodes.For | nodes.Loop):
                waits = 1.5 if step.label in lanes.shrinking else 1
                one, every = _INNER_ITERATIONS * one, _INNER_ITERATIONS * waits * every
        scalar, vector = scalar + one, vector + every
    return scalar, vector


def _cost(lanes: Lanes, step: nodes.Statement, width: int, register: int) -> tuple[float, float]:
    involved = (*walk.results(step), *walk.operands(step))
    if type(step) is nodes.Atomic:
        return _ATOMIC, (_ATOMIC + 2) * width
    if isinstance(step, nodes.Load | nodes.Store):
        moved = step.results if isinstance(step, nodes.Load) else step.values
        if step.index not in lanes.varying:
            return 1, 1
        if step.memory not in lanes.own and spacing(lanes, step) is not None:
            return 1, len(moved) * (3 * width if type(step) is nodes.Store and step in lanes.masked else 1)
        is_regular = step.index in lanes.strides and step not in lanes.masked
        return 1, len(moved) * width * (2 if is_regular else 3)
    if type(step) is not nodes.Compute:
        return 0, 0
    if step.result not in lanes.varying or step.result in lanes.strides:
        return 0.25, 0.25  # Mostly hoisted out of the loop, or folded into an address.
    registers = max(1, max(each.type.bits for each in involved) * width / register)
    kind, source = step.result.type, step.operands[-1].type
    if step.op in (Op.DIV, Op.REM) and kind.is_integer:
        is_multiplied = type(step.operands[1]) is Constant and kind.bits < 64
        return _DIVISION, _DIVISION * registers if is_multiplied else (_DIVISION + 2) * width
    converts_long = step.op is Op.CONVERT and kind.is_float and source.is_integer and source.bits == 64
    if step.op in LANE_BY_LANE or converts_long or (step.op is Builtin.MUL_HI and kind.bits == 64):
        cost = _FUNCTION if is_slow(step) else 1
        return cost, (cost + 1.5) * width
    if is_slow(step):
        cost = _DIVISION if step.op in (Op.DIV, Builtin.SQRT) else _FUNCTION
        return cost, cost * registers
    return 1, registers * (4 if step.op is Op.MUL and kind.is_integer and kind.bits == 64 else 1)
