"""Give each iteration of a nest several results, whose inner loops share their loads.

That is the shape of a convolution, of all distances between two sets of points, and of `einsum`.
"""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Sequence

from cl_array._jit.ir.arrays import may_alias
from cl_array._jit.ir.costs import cost
from cl_array._jit.ir.expressions import (
    ONE,
    ZERO,
    Load,
    Var,
    call,
    compare,
    counter,
    magnitude,
    nodes,
    quotient,
)
from cl_array._jit.ir.kinds import INT
from cl_array._jit.ir.statements import (
    Assign,
    Body,
    If,
    Loop,
    body_values,
    effects,
    has_loops,
    jumps,
    renamed,
    walk,
)
from cl_array._jit.passes.forms.reshaping import nest_of

TILE = 4
_LARGEST = 60
"""The cost of the inner loops' statements, beyond which loads matter little and registers run out."""


def _side_by_side(copies: Sequence[Body]) -> Body:
    """Bodies of one shape as one, with each of their loops once."""
    made: Body = []
    for statements in zip(*copies, strict=True):
        loops = [each for each in statements if isinstance(each, Loop)]
        if not loops:
            made += statements
            continue
        carried = tuple(variable for each in loops for variable in each.carried)
        reductions = tuple(pair for each in loops for pair in each.reductions)
        body = _side_by_side([each.body for each in loops])
        made.append(dataclasses.replace(loops[0], body=body, carried=carried, reductions=reductions))
    return made


def tiled(loop: Loop) -> Body | None:
    """A nest in which each iteration does `TILE` of them along the axis that most loads do not depend on."""
    loops, body = nest_of(loop)
    end = max((place + 1 for place, each in enumerate(body) if has_loops([each])), default=0)
    front, back = body[:end], body[end:]
    inner = [each for each in walk(front) if isinstance(each, Loop)]
    if (
        len(loops) < 2
        or not inner
        or loop.reductions
        or not all(isinstance(each, Assign | Loop) for each in walk(front))
    ):
        return None
    # A tile that sticks out repeats an iteration of another, and must not read what that one writes.
    is_shared = any(
        may_alias(read, written) for read in effects(front).reads for written in loop.effects.writes
    )
    own = sorted(
        (each.variable for each in walk(body) if isinstance(each, Assign)), key=operator.attrgetter("serial")
    )
    ends = [value for each in inner for value in (each.start, each.stop, each.step)]
    if is_shared or jumps(back) or loop.effects.defines or any(value.buffers for value in ends):
        return None
    values = body_values([each for each in inner if not has_loops(each.body)])
    loads = [node for node in nodes(values) if type(node) is Load]

    def moving(axis: Loop) -> set[Var]:
        found, size = {axis.counter}, 0
        while size < (size := len(found)):
            found |= {e.variable for e in walk(body) if isinstance(e, Assign) and e.value.variables & found}
        return found

    def sharing(axis: Loop) -> int:
        changing = moving(axis)
        if axis.step is not ONE or any(value.variables & {axis.counter, *own} for value in ends):
            return 0
        return sum(changing.isdisjoint(each.variables) for each in loads)

    axis = max(loops, key=sharing)
    if not sharing(axis) or cost(values) > _LARGEST:
        return None
    tile, tiles = counter(axis.counter.head, magnitude(axis.count)), quotient(axis.count + TILE - 1, TILE)
    fronts: list[Body] = []
    backs: Body = []
    for number in range(TILE):
        names = {each: Var(each.kind, each.head, each.limit) for each in dict.fromkeys([axis.counter, *own])}
        place = tile + tiles * number
        start = Assign(axis.origin, names[axis.counter], axis.start + call(min, INT, place, axis.count - 1))
        fronts.append([start, *renamed(front, names)])
        backs.append(If(axis.origin, compare(operator.lt, place, axis.count), renamed(back, names), [], True))
    made = [*_side_by_side(fronts), *backs]
    for each in reversed(loops):
        bounds = {"counter": tile, "start": ZERO, "stop": tiles} if each is axis else {}
        made = [dataclasses.replace(each, body=made, **bounds)]  # type: ignore[arg-type]
    return made
