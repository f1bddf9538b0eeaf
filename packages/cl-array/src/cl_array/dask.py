"""CLArray as the chunk type of `dask.array`, and a device for each worker."""

from __future__ import annotations

import itertools
import socket
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

try:
    import dask.array as da
    import distributed
    import locket  # type: ignore[import-untyped]
    from dask import config
    from dask.array import dispatch
    from dask.array.backends import ArrayBackendEntrypoint, percentile
except ModuleNotFoundError as error:
    raise ImportError('cl_array.dask needs Dask; install it with: pip install "cl-array[dask]"') from error

import numpy as np

import cl_core as cl
from cl_array._array import creation
from cl_array._array.clarray import CLArray
from cl_array._array.creation import asarray
from cl_array._random.legacy import RandomState

__all__ = ["DevicePlugin"]

_served: set[str] = set()
"""The workers of this process that have been given a device."""

da.register_chunk_type(CLArray)  # type: ignore[no-untyped-call]

dispatch.to_numpy_dispatch.register(CLArray, CLArray.get)  # type: ignore[no-untyped-call]
dispatch.empty_lookup.register(CLArray, creation.empty)  # type: ignore[no-untyped-call]
dispatch.percentile_lookup.register(CLArray, percentile)  # type: ignore[no-untyped-call]


class _Bits(np.random.Philox):
    """It seeds one chunk. Dask draws with the `random.default_rng` of the package that defines its class."""


def _creating(name: str, keyword: str) -> Callable[..., Any]:
    """One of Dask's creation functions, told by a keyword to make chunks like a CLArray."""

    def create(*arguments: Any, **options: Any) -> Any:
        if options.get(keyword) is None:
            options[keyword] = creation.empty((), "float32")
        with config.set({"array.backend": "numpy"}):
            return getattr(da, name)(*arguments, **options)

    return staticmethod(create)


class _Backend(ArrayBackendEntrypoint):
    """What `x.to_backend("cl_array")` and the setting `array.backend` find by entry point."""

    @classmethod
    def to_backend_dispatch(cls) -> Callable[..., CLArray]:
        return asarray

    @classmethod
    def to_backend(cls, data: da.Array, **options: Any) -> Any:
        if isinstance(data._meta, CLArray):
            return data
        return data.map_blocks(asarray, meta=creation.empty((0,) * data.ndim, data.dtype), **options)

    empty, zeros, ones, full = (_creating(name, "meta") for name in ("empty", "zeros", "ones", "full"))
    arange = _creating("arange", "like")
    RandomState, default_bit_generator = RandomState, _Bits


class DevicePlugin(distributed.WorkerPlugin):
    """Gives each worker process of a machine its own device: `client.register_plugin(DevicePlugin())`.

    `devices` holds selectors. By default the machine's devices that have the platform and type of its
    default device are used. With more workers than devices, the devices are shared evenly. A worker that
    replaces a dead one gets that one's device.
    """

    name = "cl-array-device"

    def __init__(self, devices: Iterable[str | int] | None = None) -> None:
        self._selectors = None if devices is None else [devices] if isinstance(devices, str) else [*devices]
        if self._selectors == []:
            raise ValueError("devices is empty; give at least one selector, or None for the default")
        if not all(isinstance(selector, str | int) for selector in self._selectors or ()):
            raise TypeError('devices must be names or indices, such as "gpu" or 0, for workers to look up')
        self._token = uuid.uuid4().hex
        self._lock: Any = None

    def _devices(self) -> list[cl.Device]:
        if self._selectors is not None:
            return [cl.device(selector) for selector in self._selectors]
        default = cl.set_device(None)
        if default not in cl.devices():
            return [default]
        kind = default.platform, default.type
        return [each for each in cl.devices() if (each.platform, each.type) == kind]

    def _claim(self, folder: Path) -> int:
        """The lowest place that no living worker of this machine holds. A file lock dies with its process."""
        for place in itertools.count():
            path = folder / f"cl-array-{socket.gethostname()}-{self._token}-{place}"
            lock = locket.lock_file(str(path), timeout=0)
            try:
                lock.acquire()
            except locket.LockError:
                continue
            self._lock = lock
            break
        return place

    def setup(self, worker: distributed.Worker) -> None:
        """Choose the default device of a worker's process. Dask calls this."""
        devices = self._devices()
        if _served and len(set(devices)) > 1:
            raise RuntimeError("workers in one process share one device; start them with processes=True")
        _served.add(worker.id)
        cl.set_device(devices[self._claim(Path(worker.local_directory).parent) % len(devices)])

    def teardown(self, worker: distributed.Worker) -> None:
        """Give the worker's place up. Dask calls this."""
        _served.discard(worker.id)
        if self._lock is not None:
            self._lock.release()
            self._lock = None
