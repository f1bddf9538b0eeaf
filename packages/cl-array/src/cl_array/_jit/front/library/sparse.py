"""Operators on sparse matrices, cl_array's or SciPy's. A product must not keep a loop in CPython."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from cl_array._functions.sparse.matrix import csr_array, is_sparse_matrix
from cl_array._jit.front import arrays
from cl_array._jit.front.library import recipes
from cl_array._jit.front.tracer import Tracer
from cl_array._jit.front.values import Outside, Unsupported, Value
from cl_array._jit.ir.arrays import View


def is_sparse(value: Value) -> bool:
    """Whether a value is a sparse matrix."""
    return isinstance(value, Outside) and is_sparse_matrix(value.object)


def _has_even_rows(t: Tracer, matrix: Outside) -> bool:
    """Whether a work-item for each row will do. The library's product shares a very long row out."""
    if type(matrix.object) is csr_array:
        return not t.inputs.exactly(t.inputs.attribute(matrix, "_has_long_rows"))
    return type(matrix.object).__name__ in ("csr_array", "csr_matrix")


def operate(t: Tracer, function: Any, operands: Sequence[Value]) -> Value:
    """One of Python's operators, with a sparse matrix among its operands."""
    matrix, vector = operands[0], operands[-1]
    is_product = function is operator.matmul and isinstance(vector, View) and vector.ndim == 1
    if is_product and t.loop_depth and _has_even_rows(t, matrix):
        indptr, indices, data, shape = (
            t.inputs.take(t.inputs.attribute(matrix, name)) for name in ("indptr", "indices", "data", "shape")
        )
        dtype = t.limited(np.result_type(data.dtype, vector.dtype))
        if len(shape) == 2 and vector.dtype != np.float16:
            return t.call(
                recipes.sparse_product, indptr, indices, data, shape, arrays.as_array(t, vector, dtype)
            )
    raise Unsupported(f"it applies `{function.__name__}` to a sparse matrix", library=True)
