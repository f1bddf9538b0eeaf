"""The problems of `benchmarks.kernels`, and one module for each tool that solves them."""
