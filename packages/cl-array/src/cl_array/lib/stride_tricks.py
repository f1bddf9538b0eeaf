"""`as_strided` and `sliding_window_view`, where NumPy keeps them."""

from cl_array._array.views import as_strided, sliding_window_view

__all__ = ["as_strided", "sliding_window_view"]
