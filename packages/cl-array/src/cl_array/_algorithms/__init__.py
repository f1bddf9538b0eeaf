"""The array functions that need kernels of their own: scans, sorts, indexing by arrays, products and more."""

from cl_array._algorithms.cumulative import ufunc_accumulate
from cl_array._algorithms.indexing import read_indexed, ufunc_at, write_indexed

__all__ = ["read_indexed", "ufunc_accumulate", "ufunc_at", "write_indexed"]
