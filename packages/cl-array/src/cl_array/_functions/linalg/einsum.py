"""Einstein summation, as views, fused reductions and matrix products."""

from __future__ import annotations

import itertools
import math
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from cl_array._array.arguments import check_cast, check_numbers
from cl_array._array.assignment import deliver
from cl_array._array.clarray import CLArray
from cl_array._array.creation import as_arrays
from cl_array._array.inspection import result_type
from cl_array._array.views import broadcast_to, transpose
from cl_array._base.dtypes import checked_dtype, working_dtype
from cl_array._base.layout import restrided
from cl_array._functions.linalg.products import matmul

# The axes under an ellipsis get labels of their own, counted from the last.
_UNNAMED = [chr(0x100 + number) for number in range(64)]

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


class _Term(NamedTuple):
    array: CLArray
    labels: str


def _from_lists(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts and operands of the form `einsum(a, [0, 1], b, [1, 2], [0, 2])`."""

    def text(labels: Any) -> str:
        if any(each is not ... and not 0 <= each < len(_LETTERS) for each in labels):
            raise ValueError(f"a subscript must be from 0 to {len(_LETTERS) - 1}, and these are {labels}")
        return "".join("..." if each is ... else _LETTERS[each] for each in labels)

    output = f"->{text(arguments[-1])}" if len(arguments) % 2 else ""
    return ",".join(map(text, arguments[1::2])) + output, arguments[:-1:2]


def _parse(subscripts: str, arrays: Sequence[CLArray]) -> tuple[list[str], str]:
    """A label for each axis of each operand, and of the result."""
    # Let NumPy validate the notation, on dummy arrays of one element.
    np.einsum(subscripts, *(np.zeros((1,) * x.ndim) for x in arrays))
    left, arrow, output = subscripts.replace(" ", "").partition("->")
    inputs, most = [], 0
    for text, x in zip(left.split(","), arrays, strict=True):
        count = x.ndim - len(text.replace("...", ""))
        inputs.append(text.replace("...", "".join(_UNNAMED[:count][::-1])))
        most = max(most, count)
    if not arrow:
        output = "..." + "".join(sorted(label for label in _LETTERS if left.count(label) == 1))
    return inputs, output.replace("...", "".join(_UNNAMED[:most][::-1]))


def _extents(terms: Sequence[_Term]) -> dict[str, int]:
    extents: dict[str, int] = {}
    for array, labels in terms:
        for label, extent in zip(labels, array.shape, strict=True):
            known = extents.get(label, 1)
            if 1 not in (known, extent) and known != extent:
                name = "an axis under '...'" if label in _UNNAMED else f"subscript {label!r}"
                raise ValueError(f"einsum: {name} has lengths {known} and {extent}, which do not broadcast")
            extents[label] = known if extent == 1 else extent
    return extents


def _diagonal(array: CLArray, labels: str) -> _Term:
    """A view in which no label is repeated."""
    distinct = "".join(dict.fromkeys(labels))
    if distinct == labels:
        return _Term(array, labels)
    view, shape, strides = array.__cl_view__(), [], []
    for label in distinct:
        axes = [axis for axis, each in enumerate(labels) if each == label]
        if len({view.shape[axis] for axis in axes}) > 1:
            raise ValueError(f"einsum: subscript {label!r} is repeated on unequal axes of shape {view.shape}")
        shape.append(view.shape[axes[0]])
        strides.append(sum(view.strides[axis] for axis in axes))
    return _Term(array._viewed(restrided(view, tuple(shape), tuple(strides))), distinct)


def _sum(array: CLArray, axes: tuple[int, ...]) -> CLArray:
    if not axes:
        return array
    return array.any(axes) if array.dtype.kind == "b" else array.sum(axes, array.dtype)


def _keep(term: _Term, wanted: str) -> _Term:
    """Sum over the other labels."""
    axes = tuple(axis for axis, label in enumerate(term.labels) if label not in wanted)
    return _Term(_sum(term.array, axes), "".join(label for label in term.labels if label in wanted))


def _arrange(term: _Term, labels: str) -> CLArray:
    """The axes in the order of some labels, with an axis of one for each that the term lacks."""
    if term.labels == labels:
        return term.array
    order = [term.labels.index(label) for label in labels if label in term.labels]
    key = tuple(slice(None) if each in term.labels else None for each in labels)
    return transpose(term.array, order)[key]


def _contract(first: _Term, second: _Term, wanted: str, extents: dict[str, int]) -> _Term:
    first, second = _keep(first, wanted + second.labels), _keep(second, wanted + first.labels)
    shared = [label for label in first.labels if label in second.labels]
    batch = "".join(label for label in shared if label in wanted)
    summed = "".join(label for label in shared if label not in wanted)
    rows, columns = ("".join(each for each in term.labels if each not in shared) for term in (first, second))
    labels = batch + rows + columns
    if not summed or not rows + columns:
        labels = "".join(label for label in dict.fromkeys(wanted) if label in labels)
        product = _arrange(first, labels + summed) * _arrange(second, labels + summed)
        return _Term(_sum(product, tuple(range(len(labels), product.ndim))), labels)

    def matrices(term: _Term, *groups: str) -> CLArray:
        order = "".join(groups)
        whole = broadcast_to(_arrange(term, order), [extents[label] for label in order])
        return whole.reshape([math.prod(extents[label] for label in group) for group in groups])

    product = matmul(matrices(first, batch, rows, summed), matrices(second, batch, summed, columns))
    return _Term(product.reshape([extents[label] for label in labels]), labels)


def _next_pair(terms: Sequence[_Term], output: str, extents: dict[str, int]) -> tuple[int, int]:
    """The two terms whose product is smallest, which keeps the intermediate results small."""
    uses = Counter(output + "".join(term.labels for term in terms))

    def size(pair: tuple[int, int]) -> int:
        own = Counter(terms[pair[0]].labels + terms[pair[1]].labels)
        return math.prod(extents[label] for label in own if uses[label] > own[label])

    return min(itertools.combinations(range(len(terms)), 2), key=size)


def einsum(
    *operands: Any,
    out: CLArray | None = None,
    dtype: DTypeLike | None = None,
    casting: Any = "safe",
    optimize: Any = False,
) -> CLArray:
    """Sums of products in Einstein's notation, as in NumPy. It picks the order, whatever `optimize` is."""
    if len(operands) < 2:
        raise ValueError("einsum needs subscripts and at least one operand")
    subscripts, values = (
        (operands[0], operands[1:]) if isinstance(operands[0], str) else _from_lists(operands)
    )
    arrays = as_arrays(*values)
    check_numbers("einsum", *arrays)
    inputs, output = _parse(subscripts, arrays)
    if dtype is None:
        dtype = result_type(*arrays, *([out] if isinstance(out, CLArray) else []))
    else:
        dtype = checked_dtype(dtype, arrays[0].device)
        for x in arrays:
            check_cast(x.dtype, dtype, casting)
    # A product of some of the operands may overflow float16 where the whole product does not.
    working = working_dtype(dtype) if len(arrays) > 1 else dtype
    arrays = tuple(x.astype(dtype, copy=False).astype(working, copy=False) for x in arrays)
    terms = [_diagonal(x, labels) for x, labels in zip(arrays, inputs, strict=True)]
    extents = _extents(terms)
    while len(terms) > 1:
        i, j = _next_pair(terms, output, extents)
        second, first = terms.pop(j), terms.pop(i)
        terms.append(_contract(first, second, output + "".join(term.labels for term in terms), extents))
    result = _arrange(_keep(terms[0], output), output).astype(dtype, copy=False)
    return deliver(result if result.ndim else result[()], out, casting)
