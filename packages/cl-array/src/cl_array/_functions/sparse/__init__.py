"""Sparse matrices, their products, and iterative solvers."""
