"""Element-wise functions. Each adds a step to an expression, and computes nothing yet."""

from cl_array._array import publish
from cl_array._elementwise.application import build_binary, build_unary, put_result

__all__ = ["build_binary", "build_unary", "publish", "put_result"]
