"""Write loads, stores and atomics for all active lanes: as whole vectors, or else lane by lane."""

from __future__ import annotations

from collections.abc import Callable

from cl_compiler._analysis.lanes import Lanes
from cl_compiler._ir import nodes
from cl_compiler._ir.builder import FALSE, TRUE, integer
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant, Label, Memory, Operand, Parameter, Space, Type, Value, Variable
from cl_compiler._passes.vectorise.arithmetic import Arithmetic


def spacing(lanes: Lanes, step: nodes.Load | nodes.Store) -> int | None:
    """How many of the accessed scalars apart the lanes are, if that suits whole vectors."""
    moved = step.results if isinstance(step, nodes.Load) else step.values
    stride, size = lanes.stride(step.index), moved[0].type.size
    if stride is None or size < step.memory.element.size:
        return None
    count, rest = divmod(stride * step.memory.element.size, size)
    wanted = (1, -1, 2) if isinstance(step, nodes.Load) else {1: (1, -1), 2: (2,)}.get(len(moved), ())
    return count if not rest and count in wanted else None


class Accesses(Arithmetic):
    def __init__(
        self, lanes: Lanes, width: int, abandon: Label, bytes_of: Callable[[Memory], Parameter]
    ) -> None:
        super().__init__(lanes, width, abandon)
        self._bytes_of = bytes_of
        self._copies = {
            memory: Memory(Space.PRIVATE, memory.element, memory.name, (memory.length or 1) * width)
            for memory in lanes.own
        }
        """Each private array with its lanes interleaved."""

    def _plus(self, index: Operand, offset: int) -> Operand:
        return self.compute(Op.ADD, index, Constant(index.type, offset))

    def _indices(self, step: nodes.Load | nodes.Store | nodes.Atomic, offset: int) -> Operand:
        """The vector of the elements' places, in the memory that really holds them."""
        indices = self._plus(self.vector(step.index), offset)
        if step.memory not in self._copies:
            return indices
        rows = self.compute(Op.MUL, indices, Constant(indices.type, self.width))
        return self.compute(Op.ADD, rows, self.numbering(Type.I64))

    def _places(
        self, step: nodes.Load | nodes.Store, offset: int, idle: Callable[[Operand], Operand]
    ) -> list[Operand]:
        """Each lane's place, where `idle` gives those of the inactive lanes."""
        is_regular = step.index in self.lines and step.index not in self.lanes.likely
        if is_regular and not self.is_masked and step.memory not in self._copies:
            first, second, _ = self.lines[step.index]
            places, stride = [self._plus(first, offset)], self.compute(Op.SUB, second, first)
            while len(places) < self.width:
                places.append(self.compute(Op.ADD, places[-1], stride))
            return places
        indices = self._indices(step, offset)
        if self.is_masked:
            indices = self.compute(Op.SELECT, self.mask(), indices, idle(indices))
        return [self.lane(indices, place) for place in range(self.width)]

    def _row(self, step: nodes.Load | nodes.Store, offset: int) -> Operand:
        """Where the lanes of one element of a private array begin."""
        return self.compute(Op.MUL, self._plus(self.value(step.index), offset), integer(self.width))

    def loading(self, step: nodes.Load) -> None:
        unit = step.results[0].type.size // step.memory.element.size
        for place, result in enumerate(step.results):
            self.values[result] = self._load(step, place * unit, result.type)

    def _load(self, step: nodes.Load, offset: int, element: Type) -> Operand:
        memory, type = self._copies.get(step.memory, step.memory), element.times(self.width)
        if step.index not in self.lanes.varying:
            if step.memory in self._copies:
                return self.load(memory, self._row(step, offset), type)
            return self.load(memory, self._plus(self.value(step.index), offset), element)

        def gathered() -> Operand:
            # Some lane is active, so the memory has a first element.
            places = self._places(step, offset, lambda indices: Constant(indices.type, 0))
            return self.pack([self.load(memory, place, element) for place in places])

        apart = None if step.memory in self._copies else spacing(self.lanes, step)
        if apart is None:
            return gathered()
        unit, line = element.size // memory.element.size, self.lines[step.index]
        lowest = self._plus(line.first, offset + min(apart, 0) * (self.width - 1) * unit)
        whole = line.holds
        if self.is_masked:
            whole = self.both(whole, self._inside(memory, lowest, (abs(apart) * (self.width - 1) + 1) * unit))
        if whole == TRUE:
            return self._consecutive(memory, lowest, type, apart)
        loaded = Variable(type, "loaded")
        with self.when(whole) as otherwise:
            self.assign(loaded, self._consecutive(memory, lowest, type, apart))
        with self.inside(otherwise):
            self.assign(loaded, gathered())
        return self.read(loaded)

    def _inside(self, memory: Memory, lowest: Operand, count: int) -> Operand:
        """Whether so many elements lie in a memory, so that inactive lanes may read them too."""
        if memory.space is Space.GLOBAL:
            shift = integer(memory.element.size.bit_length() - 1)
            length = self.compute(Op.SHR, self._bytes_of(memory), shift)
        elif memory.length is None:
            return FALSE
        else:
            length = integer(memory.length)
        starts = self.compute(Op.MAX, self._plus(length, 1 - count), integer(0))
        return self.compute(
            Op.LT, *(self.compute(Op.CONVERT, each, type=Type.U64) for each in (lowest, starts))
        )

    def _consecutive(self, memory: Memory, lowest: Operand, type: Type, apart: int) -> Operand:
        width, loaded = self.width, self.load(memory, lowest, type)
        if apart == 1:
            return loaded
        if apart == -1:
            return self.shuffle(loaded, loaded, reversed(range(width)))
        # The second vector overlaps the first by one element, so as to end at the last lane's.
        rest = self.load(memory, self._plus(lowest, (width - 1) * type.size // memory.element.size), type)
        return self.shuffle(loaded, rest, [*range(0, width, 2), *range(width + 1, 2 * width, 2)])

    def storing(self, step: nodes.Store) -> None:
        values = [self.vector(value) for value in step.values]
        if step.memory in self._copies and step.index not in self.lanes.varying:
            memory = self._copies[step.memory]
            for offset, value in enumerate(values):
                row = self._row(step, offset)
                self.store(
                    memory,
                    row,
                    self.compute(Op.SELECT, self.mask(), value, self.load(memory, row, value.type)),
                )
            return
        apart = None if step.memory in self._copies else spacing(self.lanes, step)
        if apart is None:
            self._scatter(step, values)
            return
        whole = self.both(self.lines[step.index].holds, self.all(self.mask()))
        if whole == TRUE:
            self._store_whole(step, values, apart)
            return
        with self.when(whole) as otherwise:
            self._store_whole(step, values, apart)
        with self.inside(otherwise):
            self._scatter(step, values)

    def _store_whole(self, step: nodes.Store, values: list[Operand], apart: int) -> None:
        width, first = self.width, self.lines[step.index].first
        unit = values[0].type.size // step.memory.element.size
        if apart == -1:
            first = self._plus(first, (1 - width) * unit)
            values = [self.shuffle(values[0], values[0], reversed(range(width)))]
        elif apart == 2:
            order = [place // 2 + place % 2 * width for place in range(2 * width)]
            values = [self.shuffle(values[0], values[1], half) for half in (order[:width], order[width:])]
        for place, value in enumerate(values):
            self.store(step.memory, self._plus(first, place * width * unit), value)

    def _scatter(self, step: nodes.Store, values: list[Operand]) -> None:
        """Store lane by lane. To save branches, inactive lanes repeat the first active one's store."""
        leader = self.first_active() if self.is_masked else integer(0)

        def leading(vector: Operand) -> Operand:
            return self.splat(self.pick(vector, leader), self.width)

        memory = self._copies.get(step.memory, step.memory)
        if self.is_masked:
            values = [self.compute(Op.SELECT, self.mask(), value, leading(value)) for value in values]
        unit = values[0].type.size // memory.element.size
        places = [self._places(step, offset * unit, leading) for offset in range(len(values))]
        is_one_place = step.index not in self.lanes.varying and not self.is_masked
        for lane in range(self.width - 1 if is_one_place else 0, self.width):
            for value, each in zip(values, places, strict=True):
                self.store(memory, each[lane], self.lane(value, lane))

    def atomic(self, step: nodes.Atomic) -> None:
        mask, indices, operands = self.mask(), self._indices(step, 0), [*map(self.vector, step.operands)]
        results: list[Operand] = []
        for lane in range(self.width):
            old, kept = Value(step.result.type), Variable(step.result.type, "old")
            with self.when(self.lane(mask, lane)):
                given = tuple(self.lane(operand, lane) for operand in operands)
                self.emit(
                    nodes.Atomic(self.position, old, step.op, step.memory, self.lane(indices, lane), given)
                )
                self.assign(kept, old)
            results.append(self.read(kept))
        self.values[step.result] = self.pack(results)
