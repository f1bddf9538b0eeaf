"""The writer of binary SPIR-V, for OpenCL's environment."""

from cl_compiler._back.spirv.program import write

__all__ = ["write"]
