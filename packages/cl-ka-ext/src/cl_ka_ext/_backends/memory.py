"""The arrays of the built-in back ends: CLArrays for "opencl", and NumPy's own for "cpu" and "simulator"."""

import math
from typing import Any, Self

import numpy as np

import cl_array as xp
import cl_core as cl
from cl_core import extend
from cl_core.extend import Selector

from .._common.sizes import Sizes
from .devices import OnDevice

_FINE_GRAIN_BUFFER = 2  # CL_DEVICE_SVM_FINE_GRAIN_BUFFER


def _owner(array: object) -> cl.Device | None:
    if isinstance(array, xp.CLArray):  # Its view would evaluate a pending expression.
        return array.device
    view = extend.view_of(array)
    return None if view is None else view.allocation.device


def _has_fine_grained_memory(device: cl.Device) -> bool:
    return "svm" in device.features and bool(device.raw.svm_capabilities & _FINE_GRAIN_BUFFER)


class WithDeviceArrays(OnDevice):
    """The host side of "opencl"."""

    name = "opencl"

    @classmethod
    def for_array(cls, array: object) -> Self | None:
        owner = _owner(array)
        return None if owner is None else cls(device=owner)

    def device(self, array: object = None) -> cl.Device:
        if array is None:
            return self._device()
        if (owner := _owner(array)) is None:
            raise TypeError(f"a {type(array).__name__} is not on an OpenCL device")
        return owner

    def owns(self, array: object) -> bool:
        return _owner(array) is self._device()

    def has_unified(self, device: cl.Device) -> bool:
        return "shared_memory" in device.features or _has_fine_grained_memory(device)

    def new_array(self, shape: Sizes, dtype: np.dtype[Any], unified: bool) -> xp.CLArray:
        device = self._device()
        if not unified or "shared_memory" in device.features:
            return xp.empty(shape, dtype, device=device)
        size, dtype = math.prod(shape), xp.empty(0, dtype, device=device).dtype
        allocation = extend.Allocation(device, size * dtype.itemsize, unified=True)
        strides = tuple(dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return xp.CLArray(extend.View(allocation, 0, shape, strides, dtype))

    def fill_array(self, array: xp.CLArray, value: np.ndarray[Any, Any]) -> None:
        extend.fill(array.__cl_view__(), value[()])

    def copy_array(self, destination: Any, source: Any) -> None:
        if not isinstance(source, np.ndarray):
            source = xp.asarray(source)
        source = source.reshape(destination.shape)
        if not isinstance(destination, np.ndarray):
            xp.asarray(destination, copy=False)[...] = source
        else:
            destination[...] = source if isinstance(source, np.ndarray) else source.get()

    def unsafe_free(self, array: Any) -> None:
        view = extend.view_of(array)
        if view is None:
            raise TypeError(f"{self!r} cannot free a {type(array).__name__}")
        view.allocation.free()


class WithHostArrays(OnDevice):
    """Memory that is NumPy's. A launch on it ends before it returns, so copies have nothing to wait for."""

    def owns(self, array: object) -> bool:
        return isinstance(array, np.ndarray)

    def new_array(self, shape: Sizes, dtype: np.dtype[Any], unified: bool) -> np.ndarray[Any, Any]:
        return np.empty(shape, dtype)

    def copy_array(self, destination: Any, source: Any) -> None:
        destination[...] = source.reshape(destination.shape)


def _is_host(device: cl.Device) -> bool:
    return device.type == "cpu" and "shared_memory" in device.features


class OnCPU(WithHostArrays):
    """The host side of "cpu": a CPU driver that works on NumPy arrays in place."""

    name = "cpu"

    def __init__(
        self, *, platform: cl.Platform | Selector | None = None, device: Selector | None = None
    ) -> None:
        super().__init__(platform=platform, device=device)
        if self._platform is not None:
            self._device()

    @classmethod
    def for_array(cls, array: object) -> Self | None:
        return cls() if isinstance(array, np.ndarray) else None

    @property
    def devices(self) -> list[cl.Device]:
        return list(filter(_is_host, super().devices))

    def _device(self) -> cl.Device:
        device = super()._device()
        if _is_host(device):
            return device
        for other in self.devices:
            return other
        if self._platform is not None:
            raise cl.NoDeviceError(f"{device} is not a CPU that works on NumPy arrays in place")
        raise cl.NoDeviceError(
            'the "cpu" back end needs a CPU driver that works on NumPy arrays in place; '
            'install one with: pip install "cl-core[cpu]"'
        )

    def activate(self) -> cl.Device:
        return self._device()
