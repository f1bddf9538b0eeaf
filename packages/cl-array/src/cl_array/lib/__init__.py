"""The paths under `numpy.lib` at which other libraries, such as xarray, look for functions."""

from cl_array.lib import stride_tricks

__all__ = ["stride_tricks"]
