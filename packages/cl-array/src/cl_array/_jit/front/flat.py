"""Subscripts of `a.flat`, where they mean what those of a vector do."""

from __future__ import annotations

import numpy as np

from cl_array._jit.front import arrays, indexing, mixed
from cl_array._jit.front.tracer import Tracer
from cl_array._jit.front.values import Flat, Number, Unsupported, Value
from cl_array._jit.ir.arrays import View, may_alias
from cl_array._jit.ir.expressions import Const
from cl_array._jit.ir.kinds import INT, DType


def _left_to_numpy(what: str) -> Unsupported:
    return Unsupported(f"{what} `flat` is left to NumPy", library=True)


def _line(flat: Flat, key: Value) -> View:
    if isinstance(key, tuple) or key is None or getattr(key, "dtype", None) == np.bool_:
        raise _left_to_numpy("this subscript of")
    return flat.line


def read(t: Tracer, flat: Flat, key: Value) -> Value:
    """`a.flat[key]`, which is never a view."""
    found = indexing.read(t, _line(flat, key), key)
    return arrays.copy(t, found) if isinstance(found, View) else found


def _always_fits(value: Number | View, dtype: DType) -> bool:
    if type(value) is Const and value.kind == INT and dtype.kind in "iu":
        return bool(np.iinfo(dtype).min <= value.head <= np.iinfo(dtype).max)
    given = [value.dtype] if isinstance(value, View) else [kind.dtype for kind in mixed.kinds_of(value)]
    return dtype.kind == "b" or all(
        np.can_cast(each, dtype, "safe" if dtype.kind in "iu" else "same_kind") for each in given
    )


def target(t: Tracer, flat: Flat, key: Value, value: Value) -> View:
    """The vector for `a.flat[key] = value`.

    NumPy has other rules here for values that are too few or too many, do not fit, or are being overwritten.
    """
    line = _line(flat, key)
    if not isinstance(value, Number):
        chosen = indexing.read(t, line, key)
        are_vectors = all(isinstance(each, View) and each.ndim == 1 for each in (chosen, value))
        if not are_vectors or not t.facts.equal(chosen.size, value.size):
            raise _left_to_numpy("assigning anything but a number or a vector of the same length through")
    if not _always_fits(value, line.dtype):
        raise _left_to_numpy("assigning a number that may not fit through")
    for each in (key, value):
        if isinstance(each, View):
            if may_alias(line.buffer, each.buffer):
                raise _left_to_numpy("assigning a part of the same array through")
            t.apart.append((line.buffer, each.buffer))
    return line
