"""The writer of OpenCL C 1.2. It may import `_ir` and cl_core."""

from cl_compiler._back.opencl_c.program import write

__all__ = ["write"]
