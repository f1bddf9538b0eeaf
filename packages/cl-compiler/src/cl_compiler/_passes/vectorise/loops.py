"""Turn an independent loop into vector loops, followed by the scalar loop for what they leave."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection
from functools import partial

from cl_compiler._analysis.lanes import Lanes, Unsuitable
from cl_compiler._analysis.liveness import Liveness
from cl_compiler._analysis.reductions import Choice, Combiner, assigned, combiner
from cl_compiler._ir import nodes, walk
from cl_compiler._ir.builder import integer
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant, Label, Memory, Operand, Parameter, Space, Type, Value, Variable
from cl_compiler._passes.checks.reports import ReportLowering
from cl_compiler._passes.simplify.prune import prune
from cl_compiler._passes.vectorise import costs
from cl_compiler._passes.vectorise.arithmetic import VectorBuilder
from cl_compiler._passes.vectorise.control import Control
from cl_core import Device


def has_room(kernel: nodes.KernelIR, device: Device) -> bool:
    """Whether a kernel can take the parameters that vector code may need."""
    most = len(walk.signature(kernel)) + len(kernel.buffers) + kernel.rank
    return 8 * most <= device.max_parameter_size


def vectorise_loops(kernel: nodes.KernelIR, reports: ReportLowering, register: int) -> bool:
    """Vectorise the innermost independent loops where that pays, and say whether there were any."""
    loops = [step for step in walk.walk(kernel.body) if _is_marked(step) and isinstance(step, nodes.For)]
    loops = [loop for loop in loops if not any(map(_is_marked, walk.walk(loop.body)))]
    if not loops:
        return False
    liveness = Liveness(kernel.body)
    written: dict[nodes.Statement, nodes.Body] = {}
    for loop in loops:
        carried = liveness.targets[nodes.Continue, loop.label]
        try:
            totals = {each: combiner(loop, each) for each in assigned(loop.body) if each in carried}
            lanes = Lanes(loop, liveness, totals, (), reports.notes, reports.end)
            _check_stores(lanes)
            written[loop] = vector_loops(
                kernel, lanes, totals, costs.loop_widths(lanes, register, bool(totals))
            )
        except Unsuitable:
            continue
    if written:
        _replace(kernel.body, written)
        tidy(kernel, reports.notes)
    return bool(written)


def _is_marked(step: nodes.Statement) -> bool:
    return type(step) is nodes.For and step.label.independent and step.step == integer(1)


def _check_stores(lanes: Lanes) -> None:
    """Refuse a loop whose iterations may use the same memory in turn, as they do a private array."""
    for step in walk.walk(lanes.loop.body):
        if type(step) is nodes.Store:
            stride = lanes.stride(step.index)
            is_flag = lanes.varying.isdisjoint(step.values)
            if (stride == 0 and not is_flag) or (
                step.memory.space is Space.PRIVATE and (not stride or step.index in lanes.likely)
            ):
                raise Unsuitable


def _replace(body: nodes.Body, written: dict[nodes.Statement, nodes.Body]) -> None:
    for step in body:
        for inner in () if step in written else walk.bodies(step):
            _replace(inner, written)
    body[:] = [new for step in body for new in written.get(step, [step])]


def tidy(kernel: nodes.KernelIR, notes: Collection[Variable]) -> None:
    """Prune a kernel that has no epilogue yet, and so nothing that reads its failures."""
    prune(
        kernel.body[:], notes
    )  # A copy of the list, so that the kernel's one Block stays even if it is empty.


def vector_loops(
    kernel: nodes.KernelIR, lanes: Lanes, totals: dict[Variable, Combiner], widths: list[int]
) -> nodes.Body:
    """The statements that replace a loop."""
    writer = _Loops(kernel, lanes, totals)
    writer.write(widths)
    return writer.body


class _Loops(VectorBuilder):
    def __init__(self, kernel: nodes.KernelIR, lanes: Lanes, totals: dict[Variable, Combiner]) -> None:
        super().__init__()
        self._kernel, self._lanes, self._loop, self._totals = kernel, lanes, lanes.loop, totals
        self._next = Variable(Type.I64, "next")
        """The first iteration that has not run."""
        self.position = lanes.loop.position

    def _bytes_of(self, buffer: Memory) -> Parameter:
        for parameter, measured in self._kernel.measures.items():
            if measured is buffer:
                return parameter
        parameter = Parameter(Type.I64, f"{buffer.name}_bytes")
        self._kernel.measures[parameter] = buffer
        self._kernel.parameters = [*self._kernel.parameters, parameter]
        return parameter

    def write(self, widths: list[int]) -> None:
        loop = self._loop
        self.assign(self._next, loop.start)
        with self.when(self.compute(Op.LT, loop.start, loop.stop)):
            if not self._lanes.retried:
                self._round(widths)
                return
            rounds = nodes.Loop(self.position, Label("rounds"), [])
            self.emit(rounds)
            with self.inside(rounds.body):
                self._round(widths)
                with self.when(self.compute(Op.EQ, self.read(self._next), loop.stop)):
                    self.emit(nodes.Break(self.position, rounds.label))

    def _round(self, widths: list[int]) -> None:
        """Write the vector loops, then the scalar one: for the rest, or one iteration if they gave up."""
        self._stage(widths, {variable: variable for variable in self._totals})
        start = self.read(self._next)
        # The mask changes nothing, but shows the driver that this loop is too short to vectorise.
        count = self.compute(Op.AND, self.compute(Op.SUB, self._loop.stop, start), integer(widths[-1] - 1))
        if self._lanes.retried:
            count = self.compute(Op.SELECT, self._has(widths[-1]), integer(1), count)
        stop = self.compute(Op.ADD, start, count, exact=True)
        self.emit(dataclasses.replace(self._loop, start=start, stop=stop))
        self.assign(self._next, stop)

    def _has(self, count: int) -> Operand:
        """Whether so many iterations are left."""
        left = self.compute(Op.SUB, self._loop.stop, self.read(self._next))
        return self.compute(Op.LE, Constant(Type.U64, count), self.compute(Op.CONVERT, left, type=Type.U64))

    def _stage(self, widths: list[int], outer: dict[Variable, Variable]) -> None:
        """Write the narrowest loop, after the wider ones, and add its totals to the `outer` ones."""
        *wider, width = widths
        with self.when(self._has(width)):
            totals = {each: Variable(each.type.times(width), each.name) for each in self._totals}
            for variable, total in totals.items():
                self.assign(total, self.splat(self._neutral(variable), width))
            if wider:
                self._stage(wider, totals)
            start, limit = self.read(self._next), self.compute(Op.SUB, self._loop.stop, integer(width - 1))
            label, first = Label("vectors", independent=True), Value(Type.I64, self._loop.counter.name)
            control = Control(self._lanes, width, label, self._bytes_of)
            control.iteration(first, totals)
            control.assign(self._next, control.compute(Op.ADD, first, integer(width), exact=True))
            self.emit(nodes.For(self.position, label, first, start, limit, integer(width), 1, control.body))
            for variable, total in totals.items():
                combine = partial(self._combine, self._totals[variable])
                folded = self.fold(self.read(total), outer[variable].type.lanes, combine)
                self.assign(outer[variable], combine(self.read(outer[variable]), folded))

    def _neutral(self, variable: Variable) -> Operand:
        """What each lane starts from. Where taking a term twice does no harm, that is the total so far."""
        how, type = self._totals[variable], variable.type
        if how is Op.MUL:
            return Constant(type, 1.0 if type.is_float else 1)
        if how is Op.ADD or how is Op.XOR:
            return Constant(type, -0.0 if type.is_float else False if type is Type.BOOL else 0)
        return self.read(variable)

    def _combine(self, how: Combiner, total: Operand, term: Operand) -> Operand:
        if not isinstance(how, Choice):
            return self.compute(how, total, term)
        larger, takes_nan = how.value
        takes = self.compute(Op.LT, *((total, term) if larger else (term, total)))
        if takes_nan:
            takes = self.compute(Op.OR, takes, self.compute(Op.NE, term, term))
        return self.compute(Op.SELECT, takes, term, total)
