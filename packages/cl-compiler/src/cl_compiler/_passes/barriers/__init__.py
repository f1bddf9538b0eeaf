"""Make barriers safe in kernels whose work-items branch, return or fail independently.

This folder may import `_ir`, `_analysis` and cl_core.
"""
