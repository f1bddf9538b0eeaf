"""The writer of OpenCL C 1.2."""

from cl_compiler._back.opencl_c.program import write

__all__ = ["write"]
