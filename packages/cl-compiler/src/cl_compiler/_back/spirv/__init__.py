"""The writer of binary SPIR-V, for OpenCL's environment. It may import `_ir` and cl_core."""

from cl_compiler._back.spirv.program import lacks_shuffles, write

__all__ = ["lacks_shuffles", "write"]
