"""Compile plain Python functions to SPIR-V and OpenCL C kernels."""

__version__ = "0.1.0"
