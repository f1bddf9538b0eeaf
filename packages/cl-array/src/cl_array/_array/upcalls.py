"""The one way for an array or a ufunc to call a module that imports it, as `a.sum()` and `a + b` must.

The imports below only give the names their types. `_interop/linking.py` binds the same names while cl_array
is imported, so use them inside functions: `upcalls.views.transpose(a)`.
"""

# ruff: noqa: F401
# mypy: implicit-reexport

from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cl_array._array import (
        creation,
        direct,
        direct_indexing,
        direct_kernels,
        direct_scalars,
        float_errors,
        indexing,
        pending_views,
        pickling,
        printing,
        transfer,
        views,
    )
    from cl_array._functions.construction import joining
    from cl_array._functions.elementwise import application, choosing
    from cl_array._functions.indexing import advanced, flat, segments
    from cl_array._functions.linalg import products
    from cl_array._functions.primitives import cumulative
    from cl_array._functions.reductions import folds
    from cl_array._interop import interchange

namespace: ModuleType
"""The public module, for looking a function up by its name."""
