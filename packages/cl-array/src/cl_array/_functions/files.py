"""Reading and writing files, each by NumPy's own reader or writer. Saving downloads, and loading uploads."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

import cl_core as cl
from cl_array._functions.delegated import answered, computed, on_device
from cl_core.extend import Selector

# With NumPy's default, the byte order mark that Excel writes makes `genfromtxt` read the first number as NaN.
loadtxt = computed("loadtxt", encoding="utf-8-sig")
genfromtxt = computed("genfromtxt", encoding="utf-8-sig")
fromfile = computed("fromfile")

save = answered("save")
savetxt = answered("savetxt", encoding="utf-8")
savez = answered("savez")
savez_compressed = answered("savez_compressed")


class Archive(Mapping[str, Any]):
    """The arrays of an open `.npz` file, by name. Each lookup reads one and uploads it."""

    def __init__(self, file: Any, device: cl.Device) -> None:
        self._file, self._device = file, device
        self.files: list[str] = file.files

    def __getitem__(self, name: str) -> Any:
        return _loaded(self._file[name], self._device)

    def __contains__(self, name: object) -> bool:
        return name in self._file

    def __iter__(self) -> Iterator[str]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the file."""
        self._file.close()


def _loaded(stored: Any, device: cl.Device) -> Any:
    return on_device(stored, device, may_narrow=False) if isinstance(stored, np.ndarray) else stored


def load(
    file: Any, mmap_mode: Any = None, *arguments: Any, device: Selector | None = None, **options: Any
) -> Any:
    """The array in a `.npy` file, or a mapping of those in a `.npz` file, with the dtypes that were saved."""
    if mmap_mode not in (None, "r", "c"):
        raise ValueError(
            f"writes to a CLArray cannot reach a file, as mmap_mode={mmap_mode!r} asks; use save()"
        )
    stored, place = np.load(file, mmap_mode, *arguments, **options), cl.device(device)
    return Archive(stored, place) if isinstance(stored, np.lib.npyio.NpzFile) else _loaded(stored, place)
