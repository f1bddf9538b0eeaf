"""Sparse matrices on a device, and iterative solvers. Making a matrix needs SciPy."""

from cl_array._functions.sparse.matrix import csc_array, csr_array
from cl_array._functions.sparse.solvers import bicgstab, cg

__all__ = ["bicgstab", "cg", "csc_array", "csr_array"]
