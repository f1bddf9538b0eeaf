"""What a pickle of an array holds."""

from __future__ import annotations

from typing import Any

import cl_core as cl
from cl_array._array.clarray import CLArray
from cl_array._array.creation import upload
from cl_array._base.order import order_like

PICKLE_FORMAT = 1


def state_of(array: CLArray) -> dict[str, Any]:
    """The format's version and the values as a NumPy array, but not the device."""
    is_fortran = order_like(array, "A") is not None
    state = {"format": PICKLE_FORMAT, "values": array.T.get().T if is_fortran else array.get()}
    return {**state, "scalar": True} if array._is_scalar else state


def restore(array: CLArray, state: dict[str, Any]) -> None:
    """Initialise an array from its pickled state, on the current device.

    The dtype is kept even if the device cannot compute in it, so that no precision is lost.
    """
    if state["format"] > PICKLE_FORMAT:
        raise ValueError(f"this array was pickled in the later format {state['format']}; upgrade cl-array")
    values = state["values"]
    stored = upload(values, values.dtype.newbyteorder("="), cl.device(), order_like(values))
    CLArray.__init__(array, stored.__cl_view__())
    array._is_scalar = state.get("scalar", False)
