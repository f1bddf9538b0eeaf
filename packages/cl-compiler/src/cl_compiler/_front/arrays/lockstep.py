"""Tell whether a view can be read while another view of the same memory is written, element by element."""

from __future__ import annotations

from cl_compiler._ir.builder import integer
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant, Operand
from cl_compiler._typing import formulas
from cl_compiler._typing.context import Context
from cl_compiler._typing.values import Array


def same_or_apart(context: Context, one: Array, other: Array) -> bool:
    """Whether two views are sure to be either the same or disjoint, as two rows of a matrix are."""
    same = context.kernel.definitions.same
    ours, theirs = ((*each.shape, *each.strides) for each in (one, other))
    if one.memory is not other.memory or len(ours) != len(theirs) or not all(map(same, ours, theirs)):
        return False
    if same(one.offset, other.offset):
        return True
    unmatched, rest = [], _terms(context, other.offset)
    for term in _terms(context, one.offset):
        match = next((each for each in rest if same(each, term)), None)
        if match is None:
            unmatched.append(term)
        else:
            rest.remove(match)
    arguments = [entry.array for entry in context.kernel.inputs.arrays.values()]
    return any(
        all(_is_multiple(context, term, stride) for term in (*unmatched, *rest))
        and _is_within_one_step(context, one, whole, axis)
        for whole in arguments
        if whole.memory is one.memory
        for axis, stride in enumerate(whole.strides)
    )


def _terms(context: Context, offset: Operand) -> list[Operand]:
    """Operands whose sum is an offset: that of the whole array, and one for each subscript."""
    terms = []
    while (definition := context.kernel.definitions.get(offset)) and definition[0] is Op.ADD:
        offset, term = definition[1]
        terms.append(term)
    return [offset, *terms]


def _is_multiple(context: Context, term: Operand, stride: Operand) -> bool:
    op, operands = context.kernel.definitions.get(term, (None, ()))
    return term is stride or (op is Op.MUL and stride in operands)


def _is_within_one_step(context: Context, view: Array, whole: Array, axis: int) -> bool:
    """Whether a view runs only along the axes after one, and that one's stride steps over all of those.

    The second becomes a precondition.
    """
    outer = whole.strides[: axis + 1]
    if any(isinstance(stride, Constant) for stride in outer):
        return False
    for stride in view.strides:
        formula = context.kernel.formulas.find(stride)
        if formula is None or any(leaf in outer for leaf in formulas.leaves(formula)):
            return False
    compute = context.compute

    def size(stride: Operand) -> Operand:
        return compute(Op.MAX, stride, compute(Op.NEG, stride))

    span: Operand = integer(whole.dtype.itemsize // whole.memory.element.size)
    for extent, stride in zip(whole.shape[axis + 1 :], whole.strides[axis + 1 :], strict=True):
        span = compute(Op.ADD, span, compute(Op.MUL, compute(Op.SUB, extent, integer(1)), size(stride)))
    return bool(context.importer.specialise(compute(Op.LE, span, size(outer[-1]))))
