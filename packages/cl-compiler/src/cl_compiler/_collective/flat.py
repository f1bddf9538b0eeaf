"""Flatten a structure of numbers to a tuple, and that to the 32-bit words that work-items exchange."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from cl_compiler import _numbers
from cl_compiler._errors import Refusal
from cl_compiler._front.arrays import elements
from cl_compiler._ir.builder import Builder
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant, Operand, Type, Value
from cl_compiler._typing import structure
from cl_compiler._typing.context import Context
from cl_compiler._typing.meanings import Lowering
from cl_compiler._typing.values import INT64, DType, PyValue, Scalar

Flat = tuple[Scalar, ...]
_HALF_SHIFT = Constant(Type.U64, 32)


class Form:
    """The structure of a value, and the type of each number in it."""

    def __init__(self, context: Context, value: PyValue) -> None:
        self._context = context
        self._model = structure.map_numbers(context, elements.unwrap(context, value), lambda number: number)
        self._kinds: list[tuple[DType, bool]] = [
            _numbers.kind_of(context, n) for n in self._numbers(self._model)
        ]

    def _numbers(self, value: Any) -> list[Any]:
        found: list[Any] = []

        def note(number: Any) -> Any:
            found.append(number)
            return number

        structure.map_numbers(self._context, elements.unwrap(self._context, value), note)
        return found

    def flatten(self, value: Any) -> Flat:
        """The numbers of a value of this structure, converted to this form's types."""
        pairs = zip(self._numbers(value), self._kinds, strict=True)
        return tuple(_numbers.fit(self._context, number, *kind) for number, kind in pairs)

    def restore(self, numbers: Iterable[PyValue]) -> PyValue:
        """The value that has these numbers."""
        remaining = iter(numbers)
        return structure.map_numbers(self._context, self._model, lambda _: next(remaining))

    def admit(self, value: Any, role: str) -> bool:
        """Widen the types to hold another value too, and tell whether any changed."""
        context, numbers = self._context, self._numbers(value)
        if len(numbers) != len(self._kinds):
            raise Refusal(
                f"{role} is {structure.describe(value)}, but the value is {structure.describe(self._model)}",
                "Give both the same structure.",
            )
        before = self._kinds
        self._kinds = [
            _numbers.join(context, [kind, _numbers.kind_of(context, number)])
            for kind, number in zip(before, numbers, strict=True)
        ]
        return self._kinds != before

    def operation(self, op: Any, name: str) -> Lowering:
        """Widen the types to a fixed point of `op`, and return `op` as a function of flat values."""
        context, widened, first = self._context, True, True
        while widened:
            with context.inside([]):
                left, right = (self.restore(self._unknown()) for _ in range(2))
                result = context.call(op, left, right)
                widened = self.admit(result, f"the result of {name}()'s function")
                if first and context.checks_numbers:
                    widened |= self._keep_python_ints(result)
                first = False

        def combine(context: Context, left: Flat, right: Flat) -> Flat:
            return self.flatten(context.call(op, self.restore(left), self.restore(right)))

        return Lowering(combine)

    def _keep_python_ints(self, result: Any) -> bool:
        """Widen short integers to Python ints where the function returns those, as `int(p) + int(q)` does."""
        before = self._kinds[:]
        for place, (number, (dtype, _)) in enumerate(zip(self._numbers(result), before, strict=True)):
            is_int = isinstance(number, Scalar) and number.weak and number.dtype == INT64
            if is_int and dtype.kind in "iu" and dtype.itemsize < 8:
                self._kinds[place] = INT64, True
        return self._kinds != before

    def _unknown(self) -> Flat:
        samples = [_numbers.convert(self._context, 0, *kind) for kind in self._kinds]
        return tuple(structure.map_operands(sample, lambda part: Value(part.type)) for sample in samples)


def word_count(numbers: Flat) -> int:
    """How many words `to_words` gives."""
    return sum((part.type.bits + 31) // 32 for number in numbers for part in number.parts)


def to_words(builder: Builder, numbers: Flat) -> list[Operand]:
    """The bits of some numbers, as U32 operands."""
    words = []
    for number in numbers:
        for part in number.parts:
            if part.type.bits == 64:
                bits = builder.compute(Op.BITCAST, part, type=Type.U64)
                halves = bits, builder.compute(Op.SHR, bits, _HALF_SHIFT)
                words += [builder.compute(Op.CONVERT, half, type=Type.U32) for half in halves]
            else:
                words.append(
                    builder.compute(Op.BITCAST if part.type.bits == 32 else Op.CONVERT, part, type=Type.U32)
                )
    return words


def from_words(builder: Builder, words: Sequence[Operand], like: Flat) -> Flat:
    """The numbers that have these bits, with the types of some others."""
    remaining = iter(words)

    def part(type: Type) -> Operand:
        word = next(remaining)
        if type is Type.BOOL:
            return builder.compute(Op.NE, word, Constant(Type.U32, 0))
        if type.bits == 64:
            low, high = (builder.compute(Op.CONVERT, half, type=Type.U64) for half in (word, next(remaining)))
            word = builder.compute(Op.OR, low, builder.compute(Op.SHL, high, _HALF_SHIFT))
        return builder.compute(Op.CONVERT if type.bits < 32 else Op.BITCAST, word, type=type)

    return tuple(Scalar(n.dtype, tuple(part(old.type) for old in n.parts), n.weak) for n in like)
