"""The last step of importing cl_array, once all its functions exist."""

from __future__ import annotations

from types import ModuleType

import numpy as np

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
    upcalls,
    views,
)
from cl_array._base.language import HAS_COMPILER, compiler
from cl_array._functions.construction import joining
from cl_array._functions.elementwise import application, choosing
from cl_array._functions.indexing import advanced, flat, segments
from cl_array._functions.linalg import products
from cl_array._functions.primitives import cumulative
from cl_array._functions.reductions import folds
from cl_array._interop import interchange

_ARRAY = (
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
_ABOVE = (advanced, application, choosing, cumulative, flat, folds, interchange, joining, products, segments)


def link(namespace: ModuleType) -> None:
    """Bind the names of `upcalls`, and give each public function its NumPy twin's meaning inside kernels."""
    upcalls.namespace = namespace
    for module in (*_ARRAY, *_ABOVE):
        setattr(upcalls, module.__name__.rpartition(".")[2], module)
    if HAS_COMPILER:
        for module, twin in ((namespace, np), (namespace.linalg, np.linalg)):
            for name in module.__all__:
                ours, theirs = getattr(module, name), vars(twin).get(name)
                if callable(ours) and callable(theirs) and ours is not theirs:
                    compiler.alias(ours, theirs)
