"""Element-wise functions. Each adds a step to an expression, and computes nothing yet."""

from cl_array._elementwise.application import apply, apply_into

__all__ = ["apply", "apply_into"]
