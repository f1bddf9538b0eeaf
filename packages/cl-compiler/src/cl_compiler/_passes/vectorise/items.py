"""Vectorise across work-items: one work-item runs a whole group, with a loop for each axis."""

from __future__ import annotations

from collections.abc import Sequence

from cl_compiler._analysis.lanes import Lanes, Unsuitable
from cl_compiler._analysis.liveness import Liveness
from cl_compiler._analysis.preconditions import Preconditions
from cl_compiler._ir import nodes, walk
from cl_compiler._ir.builder import FALSE, TRUE, Builder, integer
from cl_compiler._ir.operations import Builtin, LaunchSize, Op, QueryOp
from cl_compiler._ir.rewrite import substitute
from cl_compiler._ir.types import (
    Constant,
    Label,
    Memory,
    Operand,
    Parameter,
    Space,
    Type,
    Value,
    Variable,
    zero,
)
from cl_compiler._passes.checks.reports import ReportLowering
from cl_compiler._passes.tuning import Tuning, is_slow
from cl_compiler._passes.vectorise import costs
from cl_compiler._passes.vectorise.loops import tidy, vector_loops

_MOST_PRIVATE_BYTES = 2048


def vectorise_items(
    kernel: nodes.KernelIR, reports: ReportLowering, tuning: Tuning, preconditions: Preconditions
) -> bool:
    """Vectorise a kernel that has no barriers if that pays, and say whether it did."""
    if not kernel.across_items:
        return False
    (body,) = walk.bodies(kernel.body[0])
    steps = walk.walk(body)
    has_loops = costs.has_loops(steps)
    # A driver's own vectoriser gives up on long arithmetic if an item can fail.
    is_beyond_driver = has_loops or (reports.fails and any(map(is_slow, steps)))
    if kernel.rank > 1 and not is_beyond_driver and not tuning.vectorises_rows:
        return False
    group = _Group(kernel, reports)
    try:
        own = _private_arrays(body)
        loop = group.innermost(body)
        lanes = Lanes(loop, Liveness([loop]), (), own, {*reports.notes, *group.failed}, reports.end)
        widths = costs.item_widths(lanes, tuning.vector_bits, kernel.rank)
    except Unsuitable:
        return False
    if not costs.is_large(preconditions, kernel.rank, has_loops):
        return False
    statements = vector_loops(kernel, lanes, {}, widths)
    kernel.body = [nodes.Block(None, reports.end, group.around(statements))]
    kernel.whole_groups, reports.ids = True, group.failed
    kernel.item_length = None if has_loops else len(steps)
    kernel.parameters = [*kernel.parameters, *group.sizes]
    kernel.measures |= {size: LaunchSize(QueryOp.LOCAL_SIZE, axis) for axis, size in enumerate(group.sizes)}
    tidy(kernel, lanes.notes)
    return True


def _private_arrays(body: nodes.Body) -> list[Memory]:
    """A kernel's private arrays. Raises Unsuitable if it has memory that cannot be laid out by lanes."""
    found: dict[Memory, None] = {}
    for step in walk.walk(body):
        if (
            isinstance(step, nodes.Load | nodes.Store | nodes.Atomic)
            and step.memory.space is not Space.GLOBAL
        ):
            moved = step.values if isinstance(step, nodes.Store) else walk.results(step)
            if step.memory.space is Space.LOCAL or moved[0].type is not step.memory.element:
                raise Unsuitable
            found[step.memory] = None
    if sum((memory.length or 0) * memory.element.size for memory in found) > _MOST_PRIVATE_BYTES:
        raise Unsuitable
    return list(found)


class _Group(Builder):
    """Writes the loops over a group's items, and a copy of the kernel's body as one iteration of them."""

    def __init__(self, kernel: nodes.KernelIR, reports: ReportLowering) -> None:
        super().__init__()
        axes = range(kernel.rank)
        self.sizes = [Parameter(Type.I64, f"local_size{axis}") for axis in axes]
        self.failed = [Variable(Type.I64, "failed") for _ in axes]
        self._reports = reports
        self._label = Label("items")
        self._ids = [Value(Type.I64, "item") for _ in axes]
        self._starts = [
            self.compute(Op.MUL, self.query(QueryOp.GROUP_ID, axis), self.sizes[axis], exact=True)
            for axis in axes
        ]
        self._stops = [
            self.compute(Op.ADD, *each, exact=True) for each in zip(self._starts, self.sizes, strict=True)
        ]
        self._guards: dict[tuple[Op | Builtin, tuple[Operand, ...]], Constant] = {(Op.NOT, (TRUE,)): FALSE}
        """The answers to the tests for padding, since the loops stop short of it."""
        for axis, size in enumerate(kernel.padded_from):
            item, self._stops[axis] = self._ids[axis], self.compute(Op.MIN, self._stops[axis], size)
            self._guards |= {(Op.LT, (item, size)): TRUE, (Op.LE, (size, item)): FALSE}
        self._renamed: dict[Operand, Operand] = {}

    def _over(self, axis: int, label: Label, body: nodes.Body) -> nodes.For:
        return nodes.For(
            None, label, self._ids[axis], self._starts[axis], self._stops[axis], integer(1), 1, body
        )

    def innermost(self, body: nodes.Body) -> nodes.For:
        loop = self._over(0, self._label, [])
        with self.inside(loop.body):
            unset = Liveness(body).entry
            for variable in walk.uses(body).variables:
                if variable in unset:
                    self.assign(variable, zero(variable.type))
            self._copy(body)
        return loop

    def around(self, body: nodes.Body) -> nodes.Body:
        """The whole kernel, given what runs the items of one row."""
        for axis in range(1, len(self.sizes)):
            body = [self._over(axis, Label("rows"), body)]
        return self.body + body

    def _copy(self, body: nodes.Body) -> None:
        site, notes = self._reports.notes[0], self._reports.notes
        noting: nodes.Body = []
        for step in body:
            self.position = step.position
            copy = substitute(step, lambda operand: self._renamed.get(operand, operand))
            if type(step) is nodes.Query and step.axis < len(self.sizes) and (known := self._answer(step)):
                self._renamed[step.result] = known
            elif type(copy) is nodes.Compute and (copy.op, copy.operands) in self._guards:
                self._renamed[copy.result] = self._guards[copy.op, copy.operands]
            elif type(copy) is nodes.If and isinstance(copy.condition, Constant):
                self._copy(walk.bodies(step)[0 if copy.condition.value else 1])
                if self.body and type(self.body[-1]) in walk.JUMPS:
                    return
            elif type(copy) is nodes.Assign and copy.variable in notes:
                noting.append(copy)
            elif type(step) is nodes.Return or (
                type(step) is nodes.Break and step.label is self._reports.end
            ):
                if noting:  # The other items go on, and the first failure is the one to report.
                    with self.when(self.compute(Op.EQ, self.read(site), zero(site.type))):
                        self.body += noting
                        for variable, item in zip(self.failed, self._ids, strict=True):
                            self.assign(variable, item)
                self.emit(nodes.Continue(step.position, self._label))
            else:
                self.emit(copy)
                for old, new in zip(walk.bodies(step), walk.bodies(copy), strict=True):
                    with self.inside(new):
                        self._copy(old)

    def _answer(self, step: nodes.Query) -> Operand | None:
        """What a query gives, if the work-item that runs the group would get another answer."""
        if step.op is QueryOp.LOCAL_ID:
            return self.compute(Op.SUB, self._ids[step.axis], self._starts[step.axis], exact=True)
        answers: dict[QueryOp, Sequence[Value]] = {
            QueryOp.GLOBAL_ID: self._ids,
            QueryOp.LOCAL_SIZE: self.sizes,
        }
        return answers[step.op][step.axis] if step.op in answers else None
