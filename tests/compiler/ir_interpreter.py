"""Run one work-item of the IR, before or after the passes, on arrays of any length that take no memory."""

import itertools
import operator

from cl_compiler._ir import nodes
from cl_compiler._ir.operations import Builtin, Op
from cl_compiler._ir.types import Constant, Space


class Endless(Exception):
    """The item took too many steps."""


class _Jump(Exception):
    pass


def _truncated(left, right):
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


_OPERATIONS = {
    **{op: getattr(operator, op.value) for op in (Op.ADD, Op.SUB, Op.MUL, Op.NEG, Op.XOR)},
    **{op: getattr(operator, op.value) for op in (Op.EQ, Op.NE, Op.LT, Op.LE)},
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.NOT: operator.invert,
    Op.SHL: operator.lshift,
    Op.SHR: operator.rshift,
    Op.MIN: min,
    Op.MAX: max,
    Op.DIV: _truncated,
    Op.REM: lambda left, right: left - right * _truncated(left, right),
    Op.FLOOR_DIV: lambda left, right: left // right if right else 0,
    Op.FLOOR_MOD: lambda left, right: left % right if right else 0,
    Op.SELECT: lambda condition, yes, no: yes if condition else no,
    Op.CONVERT: int,
    Op.BITCAST: int,
    Op.ADD_FITS: lambda left, right: -(2**63) <= left + right < 2**63,
    Op.SUB_FITS: lambda left, right: -(2**63) <= left - right < 2**63,
    Op.MUL_FITS: lambda left, right: -(2**63) <= left * right < 2**63,
    Builtin.MUL_HI: lambda left, right: left * right >> 64,
}


class Item:
    """`world` gives `parameter(p)`, `query(geometry, axis)`, `length(memory)` and `content(memory, index)`.

    For barriers it also has `wait(barrier)`, and the dict `local`.
    Undefined behaviour, such as a stray access or a broken promise of `exact`, is an AssertionError.
    """

    def __init__(self, kernel, world, steps):
        self.world, self.steps, self.values = world, steps, {}
        self.effects = []
        """The stores in order, and last the site of a failure."""
        self.log, self.record = kernel.log and kernel.log.memory, []
        try:
            self.run(kernel.body)
        except _Jump as jump:
            assert not jump.args

    def get(self, operand):
        if isinstance(operand, Constant):
            return int(operand.value)
        return self.values[operand] if operand in self.values else self.world.parameter(operand)

    def stop(self, site):
        self.effects += [] if site is None else [("failed", site)]
        raise _Jump

    def address(self, step):
        index = self.get(step.index)
        length = step.memory.length or self.world.length(step.memory)
        assert 0 <= index < length, f"stray access to {step.memory.name}[{index}]"
        return index

    def rounds(self, loop, counters):
        for counter in counters:
            if counter is not None:
                self.values[loop.counter] = counter
            try:
                self.run(loop.body)
            except _Jump as jump:
                if jump.args == (nodes.Break, loop.label):
                    break
                if jump.args != (nodes.Continue, loop.label):
                    raise

    def compute(self, step):
        kind, operands = step.result.type, [*map(self.get, step.operands)]
        if step.op in (Op.SHL, Op.SHR):
            assert 0 <= operands[1] < kind.bits
        number = _OPERATIONS[step.op](*operands)
        if kind.is_float:
            return number
        assert kind.wrap(number) == number or not (step.exact or step.op is Op.DIV), "overflow"
        return kind.wrap(number)

    def run(self, body):
        self.steps -= 1
        if self.steps < 0:
            raise Endless
        values, get = self.values, self.get
        for step in body:
            match step:
                case nodes.Compute():
                    values[step.result] = self.compute(step)
                case nodes.Read():
                    values[step.result] = values.get(step.variable, 0)
                case nodes.Assign():
                    values[step.variable] = get(step.value)
                case nodes.If():
                    self.run(step.then if get(step.condition) else step.otherwise)
                case nodes.Query():
                    values[step.result] = self.world.query(step.op, step.axis)
                case nodes.Load() if step.memory.space is Space.LOCAL:
                    values[step.results[0]] = self.world.local.get((step.memory, self.address(step)), 77)
                case nodes.Store() if step.memory.space is Space.LOCAL:
                    self.world.local[step.memory, self.address(step)] = get(step.values[0])
                case nodes.Store() if step.memory is self.log:
                    self.record.append(get(step.values[0]))
                    if len(self.record) == 4:  # Its length, two words for the launch, and the site.
                        self.stop(self.record[-1])
                case nodes.Barrier():
                    self.world.wait(step)
                case nodes.Load():
                    values[step.results[0]] = self.world.content(step.memory, self.address(step))
                case nodes.Store():
                    self.effects.append((step.memory.name, self.address(step), get(step.values[0])))
                case nodes.Index():
                    index, extent = get(step.index), get(step.extent)
                    if not -extent <= index < extent:
                        self.stop(step.report.site)
                    values[step.result] = index % extent
                case nodes.Require():
                    if not get(step.condition):
                        self.stop(step.report and step.report.site)
                case nodes.For():
                    start, stop, stride = get(step.start), get(step.stop), get(step.step)
                    # A group that failed the test for a zero step may enter the loop, to leave it.
                    stuck = itertools.repeat(start) if start > stop else ()
                    self.rounds(step, range(start, stop, stride) if stride else stuck)
                case nodes.Loop():
                    self.rounds(step, itertools.repeat(None))
                case nodes.Block():
                    self.rounds(step, [None])
                case nodes.Break() | nodes.Continue():
                    raise _Jump(type(step), step.label)
                case nodes.Return():
                    self.stop(None)
                case nodes.Atomic() if step.memory is self.log:
                    values[step.result] = 0
                case _:
                    raise NotImplementedError(step)
