"""Write pure operations for all lanes, and follow the first lane of each index that has a stride."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from cl_compiler._analysis.lanes import Lanes
from cl_compiler._ir import nodes
from cl_compiler._ir.builder import FALSE, TRUE, Builder
from cl_compiler._ir.operations import COMPARISONS, Builtin, Op
from cl_compiler._ir.rewrite import harmless_operands
from cl_compiler._ir.types import Constant, Label, Memory, Operand, Space, Type, Value, Variable

LANE_BY_LANE: frozenset[Op | Builtin] = frozenset({Op.PACK_HALF, Op.UNPACK_HALF})
"""The operations that have no vector form."""


class Line(NamedTuple):
    """An index in the first two lanes. If `holds`, the other lanes go on in equal steps."""

    first: Operand
    second: Operand
    holds: Operand = TRUE


class VectorBuilder(Builder):
    """A Builder that can move values between lanes."""

    def lane(self, vector: Operand, place: int) -> Operand:
        if isinstance(vector, Constant):
            return Constant(vector.type.element, vector.value)
        return self.compute(Op.LANE, vector, Constant(Type.I32, place), type=vector.type.element)

    def pack(self, scalars: list[Operand]) -> Operand:
        return self.compute(Op.PACK, *scalars, type=scalars[0].type.times(len(scalars)))

    def splat(self, scalar: Operand, width: int) -> Operand:
        if isinstance(scalar, Constant):
            return Constant(scalar.type.times(width), scalar.value)
        return self.compute(Op.PACK, scalar, type=scalar.type.times(width))

    def shuffle(self, one: Operand, other: Operand, places: Iterable[int]) -> Operand:
        chosen = [Constant(Type.I32, place) for place in places]
        if len(chosen) == 1:
            return self.lane(one, int(chosen[0].value))
        return self.compute(Op.SHUFFLE, one, other, *chosen, type=one.type.times(len(chosen)))

    def fold(self, vector: Operand, width: int, combine: Callable[[Operand, Operand], Operand]) -> Operand:
        """Combine a vector's halves until so many lanes are left."""
        left = vector.type.lanes
        while left > width:
            left //= 2
            # Intel's runtime takes a vector of two floats for a complex number, so two lanes are repeated.
            places = [0] if left == 1 else [place % left for place in range(max(left, 4))]
            low, high = (self.shuffle(vector, vector, [at + place for place in places]) for at in (0, left))
            vector = combine(low, high)
        return vector

    def any(self, mask: Operand) -> Operand:
        if isinstance(mask, Constant):
            return TRUE if mask.value else FALSE
        return self.compute(Op.ANY, mask, type=Type.BOOL)

    def all(self, mask: Operand) -> Operand:
        return self.compute(Op.NOT, self.any(self.compute(Op.NOT, mask)))

    def both(self, one: Operand, other: Operand) -> Operand:
        return self.compute(Op.AND, one, other)


class Arithmetic(VectorBuilder):
    """The vector code of one loop so far. Whatever is not needed of it is pruned afterwards."""

    def __init__(self, lanes: Lanes, width: int, abandon: Label) -> None:
        super().__init__()
        self.lanes = lanes
        self.width = width
        self.abandon = abandon
        """A Break to this has the scalar loop run the first lane's iteration."""
        self.values: dict[Operand, Operand] = {}
        self.lines: dict[Operand, Line] = {}
        self.everyone = Constant(Type.BOOL.times(width), True)
        self.nobody = Constant(Type.BOOL.times(width), False)
        self.active = Variable(self.everyone.type, "active")
        """The lanes that run the present statement. Only harmless code runs when there is none."""
        self.is_masked = False
        self._spills: dict[Type, Memory] = {}

    def mask(self) -> Operand:
        return self.read(self.active) if self.is_masked else self.everyone

    def value(self, operand: Operand) -> Operand:
        """The scalar or vector that stands for an operand of the scalar loop."""
        return self.values.get(operand, operand)

    def vector(self, operand: Operand) -> Operand:
        value = self.value(operand)
        return value if value.type.lanes > 1 else self.splat(value, self.width)

    def numbering(self, type: Type) -> Operand:
        """Each lane's number."""
        return self.pack([Constant(type, place) for place in range(self.width)])

    def first_active(self) -> Operand:
        """The number of the first active lane, as I64."""
        numbers = self.numbering(Type.I32)
        least = self.compute(Op.SELECT, self.mask(), numbers, Constant(numbers.type, self.width - 1))
        return self.compute(Op.CONVERT, self.fold(least, 1, partial(self.compute, Op.MIN)), type=Type.I64)

    def pick(self, value: Operand, place: Operand) -> Operand:
        """A value in a lane that only the run knows."""
        if value.type.lanes == 1:
            return value
        room = Memory(Space.PRIVATE, value.type.element, "lanes", self.width)
        spilled = self._spills.setdefault(value.type, room)
        self.store(spilled, Constant(Type.I64, 0), value)
        return self.load(spilled, place)

    def abandon_if(self, condition: Operand) -> None:
        with self.when(condition):
            self.emit(nodes.Break(self.position, self.abandon))

    def count_from(self, counter: Value, first: Operand) -> None:
        """Give the loop's counter its value in each lane."""
        self.values[counter] = self.compute(Op.ADD, self.splat(first, self.width), self.numbering(first.type))
        self.lines[counter] = Line(first, self.compute(Op.ADD, first, Constant(first.type, 1)))

    def computation(self, step: nodes.Compute) -> None:
        op, result = step.op, step.result
        if step in self.lanes.retried:
            line = self._line(step)
            self.abandon_if(self.compute(Op.NOT, line.holds))
            self.values[result] = line.first
        elif result in self.lanes.varying:
            self.values[result] = self._operate(op, tuple(map(self.vector, step.operands)), result.type)
            if result in self.lanes.strides:
                self.lines[result] = self._line(step)
        else:
            exact = step.exact and not self.is_masked
            self.values[result] = self.compute(
                op, *map(self.value, step.operands), type=result.type, exact=exact
            )

    def _operate(self, op: Op | Builtin, operands: tuple[Operand, ...], element: Type) -> Operand:
        type = element.times(self.width)
        if self.is_masked:
            operands = harmless_operands(self, op, operands)
        if op in LANE_BY_LANE:
            each = ([self.lane(operand, place) for operand in operands] for place in range(self.width))
            return self.pack([self.compute(op, *scalars, type=element) for scalars in each])
        if op is Op.CONVERT and operands[0].type.is_float and type.is_integer:
            return self._saturate(operands[0], type)
        if op is Builtin.MUL_HI and type.bits == 32:
            wide = (Type.I64 if type.is_signed else Type.U64).times(self.width)
            product = self.compute(Op.MUL, *(self.compute(Op.CONVERT, each, type=wide) for each in operands))
            return self.compute(Op.CONVERT, self.compute(Op.SHR, product, Constant(wide, 32)), type=type)
        return self.compute(op, *operands, type=type)

    def _within(self, number: Operand, type: Type) -> Operand:
        lowest, limit = (Constant(number.type, float(end)) for end in (type.lowest, type.highest + 1))
        return self.both(self.compute(Op.LE, lowest, number), self.compute(Op.LT, number, limit))

    def _saturate(self, number: Operand, type: Type) -> Operand:
        """Convert floats to integers. Few CPUs have an instruction for any type but I32."""
        zero, result = Constant(number.type, 0.0), Variable(type, "converted")
        number = self.compute(Op.SELECT, self.mask(), number, zero)
        fits = self.both(self._within(number, type), self._within(number, Type.I32))
        with self.when(self.all(fits)) as otherwise:
            short = self.compute(Op.CONVERT, number, type=Type.I32.times(self.width))
            self.assign(result, self.compute(Op.CONVERT, short, type=type))
        with self.inside(otherwise):
            extreme: Operand = Constant(type, 0)
            for smaller, larger, end in ((number, zero, type.lowest), (zero, number, type.highest)):
                extreme = self.compute(
                    Op.SELECT, self.compute(Op.LT, smaller, larger), Constant(type, end), extreme
                )
            inside = self._within(number, type)
            plain = self.compute(Op.CONVERT, self.compute(Op.SELECT, inside, number, zero), type=type)
            self.assign(result, self.compute(Op.SELECT, inside, plain, extreme))
        return self.read(result)

    def line(self, operand: Operand) -> Line:
        return self.lines.get(operand) or Line(self.value(operand), self.value(operand))

    def _line(self, step: nodes.Compute) -> Line:
        op, type = step.op, step.result.type
        firsts, seconds, conditions = zip(*map(self.line, step.operands), strict=True)
        strides = [self.lanes.stride(each) for each in step.operands]
        holds: Operand = TRUE
        for condition in conditions:
            holds = self.both(holds, condition)
        if op in COMPARISONS and any(strides):
            outcome = self.compute(op, *firsts)
            return Line(outcome, outcome, self.both(holds, self._agree(op, firsts, strides)))
        if op in (Op.MIN, Op.MAX, Op.SELECT) and any(strides):
            moving = -1 if strides[-1] else -2
            if op is Op.SELECT:
                chosen = firsts[0] if moving == -2 else self.compute(Op.NOT, firsts[0])
            else:
                order = 1 if (op is Op.MIN) == (moving == -2) else -1
                agree = self._agree(Op.LE, firsts[::order], strides[::order])
                chosen = self.both(self.compute(Op.LE, *firsts[::order]), agree)
            return Line(firsts[moving], seconds[moving], self.both(holds, chosen))
        return Line(self.compute(op, *firsts, type=type), self.compute(op, *seconds, type=type), holds)

    def _agree(self, op: Op | Builtin, firsts: tuple[Operand, ...], strides: list[int | None]) -> Operand:
        """Whether comparing an index with a uniform limit gives the same in all lanes."""
        moving = 0 if strides[0] else 1
        index, limit, type = firsts[moving], firsts[1 - moving], firsts[0].type
        reach = (strides[moving] or 0) * (self.width - 1)
        lowest = self.compute(Op.ADD, index, Constant(type, type.wrap(min(reach, 0))))
        distance = self.compute(Op.CONVERT, self.compute(Op.SUB, limit, lowest), type=Type.U64)
        if op is Op.EQ or op is Op.NE:
            return self.compute(Op.LT, Constant(Type.U64, abs(reach)), distance)
        if (op is Op.LT) == (moving == 0):  # A limit that equals the lowest index divides no lanes.
            distance = self.compute(Op.SUB, distance, Constant(Type.U64, 1))
        does_not_wrap = self.compute(Op.LE, lowest, Constant(type, type.highest - abs(reach)))
        return self.both(self.compute(Op.LE, Constant(Type.U64, abs(reach)), distance), does_not_wrap)
