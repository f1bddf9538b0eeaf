"""Variation analysis: which values and branches can differ among the active items of a work-group."""

from __future__ import annotations

from typing import Any

from cl_compiler._analysis.variation import VARYING, Variation
from cl_compiler._ir import nodes, walk
from cl_compiler._ir.operations import ITEM_IDS, SubGroupOp
from cl_compiler._ir.types import Label, Space

_BY_SUB_GROUP = object()
"""A second root of the graph, for what is the same within a sub-group but differs between sub-groups."""
_SUB_GROUP_ROOTS = {
    SubGroupOp.LANE: VARYING,
    **dict.fromkeys((SubGroupOp.ID, SubGroupOp.MEMBERS, SubGroupOp.ALL, SubGroupOp.ANY), _BY_SUB_GROUP),
}


class Agreement(Variation):
    """What all active items agree on. Stopped items are ignored here: see `Uniformity` for those.

    Items that load the same address at the same point of the kernel get the same value, unless the kernel has
    a data race. So the result of a group reduction does not vary either.
    """

    def __init__(
        self, body: nodes.Body, end: Label | None = None, shuffles_are_barriers: bool = False
    ) -> None:
        super().__init__(end)
        self._individual: dict[nodes.Function, bool] = {}
        self._link(body, None, None)
        self._link_jumps()
        self.varying = self._spread(VARYING)
        """The values, variables and decisions that may differ from one item to the next."""
        by_sub_group = self._spread(_BY_SUB_GROUP)
        whole_group = self.collective if shuffles_are_barriers else self.with_barrier
        self.divergent = (self.collective & self.varying) | (whole_group & by_sub_group)
        """The branches and loops that contain a barrier or exchange, and that items may take differently."""

    def _link_other(self, statement: Any, control: object) -> None:
        kind, dependents = type(statement), self._dependents
        operands, results = walk.operands(statement), walk.results(statement)
        source: object = None
        if kind is nodes.Everyone:
            self._mark(statement, self.collective)
            self._link(statement.body, statement, None)
        elif kind is nodes.Assign or (kind is nodes.Store and statement.memory.space is Space.PRIVATE):
            written = statement.variable if kind is nodes.Assign else statement.memory
            self._depend(written, operands)
            dependents[control].append(written)
        elif kind is nodes.Read:
            source = statement.variable
        elif kind is nodes.Load:
            source = statement.memory
        elif kind is nodes.SubGroup:
            source = _SUB_GROUP_ROOTS.get(statement.op)
            if source is _BY_SUB_GROUP:
                operands = ()
        elif self._is_individual(statement):
            source = VARYING
        for result in results:
            self._depend(result, operands)
            dependents[source].append(result)

    def _is_individual(self, step: nodes.Statement) -> bool:
        """Whether items may get different results from the same operands."""
        if isinstance(step, nodes.Call):
            if step.function not in self._individual:
                self._individual[step.function] = any(map(self._is_individual, walk.walk(step.function.body)))
            return self._individual[step.function]
        if isinstance(step, nodes.Query):
            return step.op in ITEM_IDS
        return isinstance(step, nodes.Atomic | nodes.Tensor)
