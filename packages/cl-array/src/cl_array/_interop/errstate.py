"""NumPy's floating-point error state, of which a device can honour only the quiet part."""

from __future__ import annotations

from typing import Any

import numpy as np

_CONDITIONS = ("all", "divide", "over", "under", "invalid")


def errstate(**settings: Any) -> np.errstate:
    """`numpy.errstate`, for the actions "ignore" and "warn". A device has no flags for the others."""
    for condition in _CONDITIONS:
        if (action := settings.get(condition)) in ("raise", "call", "print", "log"):
            raise NotImplementedError(
                f"errstate({condition}={action!r}) cannot work, since an OpenCL device does not report "
                "floating-point errors; test the result with isfinite(), or use np.errstate for host arrays"
            )
    return np.errstate(**settings)
