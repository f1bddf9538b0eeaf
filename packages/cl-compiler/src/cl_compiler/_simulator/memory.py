"""The arrays of a launch as NumPy arrays that overlap as they do on the device."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cl_compiler._simulator.races import Origin, granule, new_history
from cl_compiler._typing.paths import Path
from cl_core.extend import Allocation, View, export_host, overlap, read, view_of, write

_BYTE = np.dtype(np.uint8)


def _reach(view: View) -> tuple[int, int]:
    spans = [(extent - 1) * stride for extent, stride in zip(view.shape, view.strides, strict=True)]
    low, high = sum(min(span, 0) for span in spans), sum(max(span, 0) for span in spans)
    return view.offset + low, view.offset + high + view.dtype.itemsize


def _download(allocation: Allocation, views: list[View]) -> list[NDArray[Any]]:
    """Some views of an allocation, on one copy of the bytes that they span."""
    lows, highs = zip(*map(_reach, views), strict=True)
    image = read(View(allocation, min(lows), (max(highs) - min(lows),), (1,), _BYTE))
    return [
        np.ndarray(view.shape, view.dtype, image, view.offset - min(lows), view.strides) for view in views
    ]


class HostArrays:
    """The `Origin` of each array, by its path. Call `finish` after the launch, however it ended."""

    def __init__(self, arrays: Mapping[Path, Any], written: Collection[Path]) -> None:
        on_host: dict[Path, NDArray[Any]] = {}
        self._copied: dict[Allocation, dict[Path, View]] = {}
        for path, array in arrays.items():
            view = view_of(array)
            if view is None:
                on_host[path] = np.asarray(array)
            elif 0 in view.shape:
                on_host[path] = np.empty(view.shape, view.dtype)
            elif view.allocation.on_host:
                on_host[path] = export_host(view)
            else:
                self._copied.setdefault(view.allocation, {})[path] = view
        for allocation, views in self._copied.items():
            on_host.update(zip(views, _download(allocation, [*views.values()]), strict=True))
        self.origins = {path: Origin(path.label, array) for path, array in on_host.items()}
        history = new_history()
        for origin in self.origins.values():
            near = [path for path, other in on_host.items() if overlap(origin.array, other)]
            if any(path in written for path in near):
                origin.history, origin.granule = history, granule([on_host[path] for path in near])

    def finish(self) -> None:
        """Send what the kernel has changed back to the device."""
        for views in self._copied.values():
            for path, view in views.items():
                origin = self.origins[path]
                if origin.written or (origin.escaped and view.writable):
                    write(view, origin.array)
        for origin in self.origins.values():
            for accesses in (origin.history or {}).values():
                accesses.clear()  # They refer to their origins, and would keep the arrays in a cycle.
