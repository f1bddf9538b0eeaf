"""The functions, operators and methods of numbers that kernels can call.

It may import `ufunc_loops`, `library` and `scalars`.
"""
