"""`sliding_window_view`, where NumPy keeps it."""

from cl_array._array.views import sliding_window_view

__all__ = ["sliding_window_view"]
