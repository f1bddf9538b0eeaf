"""Mark the loops whose iterations may run at the same time."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

from cl_array._jit.ir.expressions import Buffer
from cl_array._jit.ir.facts import Facts
from cl_array._jit.ir.kinds import DType
from cl_array._jit.ir.statements import Assign, Body, Break, Loop, effects, jumps, renamed
from cl_array._jit.passes.accumulation import reduction_of
from cl_array._jit.passes.atomics import with_atomics
from cl_array._jit.passes.context import descend, with_facts
from cl_array._jit.passes.dependence import conflict


def _coalesced(loop: Loop) -> Loop:
    """A loop that shares its variable with the one loop inside it that continues its total."""
    body = loop.body
    inner = [each for each in body if isinstance(each, Loop)]
    if len(inner) != 1:
        return loop
    place = body.index(inner[0])
    for first in body[:place]:
        if (
            not isinstance(first, Assign)
            or first.variable not in inner[0].carried
            or first.value not in loop.carried
        ):
            continue
        own, outer = first.variable, next(iter(first.value.variables))
        ends = [e for e in body[place:] if isinstance(e, Assign) and e.variable is outer and e.value is own]
        rest = [each for each in body if each is not first and each not in ends]
        others = effects(each for each in rest if each is not inner[0])
        shapes = [extent for buffer in loop.effects.defines for extent in buffer.shape]
        is_plain = ends and not jumps(body) and not any(own in extent.variables for extent in shapes)
        if is_plain and outer not in effects(rest).uses | effects(rest).assigns and own not in others.uses:
            return _coalesced(dataclasses.replace(loop, body=renamed(rest, {own: outer})))
    return loop


@dataclass(frozen=True)
class Parallelising:
    """The pass."""

    reorders: bool
    """Whether floats may be summed in any order."""
    atomic_dtypes: frozenset[DType]
    """Those for which atomic additions are worth having."""

    def body(self, body: Body, facts: Facts) -> Body:
        """Analyse every loop that is not known to be independent."""
        made: Body = []
        for statement, known in with_facts(body, facts):
            statement = descend(statement, known, self.body)
            if isinstance(statement, Loop) and not statement.independent:
                statement = self._analysed(_coalesced(statement), known)
            made.append(statement)
        return made

    def _analysed(self, loop: Loop, facts: Facts) -> Loop:
        reason, reductions = "it can end early" if Break in jumps(loop.body) else "", []
        reorders = self.reorders or loop.claimed
        for each in loop.carried:
            if reason or each not in loop.effects.assigns | loop.effects.defines:
                continue
            if isinstance(each, Buffer):
                reason = f"`{each.name}` is carried from one iteration to the next"
            else:
                function, reason = reduction_of(loop, each, reorders, facts)
                reductions.append((each, function))
        if not reason and (reason := conflict(loop, facts)):
            atomic = with_atomics(loop, [each for each in self.atomic_dtypes if reorders or each.kind != "f"])
            if atomic is not loop and isinstance(atomic, Loop) and not conflict(atomic, facts):
                loop, reason = atomic, ""
        found = () if reason else tuple(reductions)
        return dataclasses.replace(loop, independent=not reason, reductions=found, reason=reason)
