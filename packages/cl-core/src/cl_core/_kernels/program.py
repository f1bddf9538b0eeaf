"""`Program`: OpenCL C, SPIR-V or a binary, built for a device."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeAlias

import pyopencl

from .._base import fork
from .._devices import selection
from .._devices.selection import Selector
from .._programs import spirv
from .._programs.binary import MAGIC as BINARY_MAGIC
from .._programs.executable import Executable
from .._programs.options import split_options
from .._programs.sources import Sources, read_text
from .kernel import Kernel

PathLike: TypeAlias = str | os.PathLike[str]


class Program:
    """A program, built at once for one `device` from OpenCL C `source`, SPIR-V (`il`) or a `binary`.

    `options` go to the driver's compiler. `defines` maps macro names to text or numbers, and
    `include_paths` lists folders for `#include`. `cached` says whether the disk cache had the result.
    """

    __module__ = "cl_core"

    def __init__(
        self,
        source: str | None = None,
        *,
        il: bytes | None = None,
        binary: bytes | None = None,
        device: Selector | None = None,
        options: str | Sequence[str] = (),
        defines: Mapping[str, object] | None = None,
        include_paths: PathLike | Iterable[PathLike] = (),
        _path: Path | None = None,
    ) -> None:
        if [source is None, il is None, binary is None].count(False) != 1:
            raise TypeError("a Program takes exactly one of source, il and binary")
        if source is not None and not isinstance(source, str):
            raise TypeError(
                f"source must be a string, not {type(source).__name__}; "
                "use il= for SPIR-V, binary= for a binary, and Program.from_file for a path"
            )
        fork.check()
        self.device = selection.device(device)
        self.source = source
        self._kernels: dict[str, Kernel] = {}
        flags, paths, macros = split_options(options)
        paths += map(Path, [include_paths] if isinstance(include_paths, str | os.PathLike) else include_paths)
        sources = None
        if source is not None:
            folders = [path.absolute() for path in paths]
            sources = Sources(source, _path, folders, {**macros, **(defines or {})}, self.device)
        elif defines or paths or macros:
            raise TypeError("definitions and include paths apply only to OpenCL C source")
        self._executable = Executable(self.device, flags, sources, il, binary)
        self.cached = self._executable.cached

    @classmethod
    def from_file(
        cls,
        path: PathLike,
        *,
        device: Selector | None = None,
        options: str | Sequence[str] = (),
        defines: Mapping[str, object] | None = None,
        include_paths: PathLike | Iterable[PathLike] = (),
    ) -> Self:
        """Build a file of OpenCL C, of SPIR-V, or saved from `Program.binary`. Its content tells which."""
        file = Path(path)
        content = file.read_bytes()
        code: dict[str, Any]
        if content.startswith(spirv.MAGIC):
            code = {"il": content}
        elif content.startswith(BINARY_MAGIC):
            code = {"binary": content}
        else:
            code = {"source": read_text(file), "_path": file}
        return cls(**code, device=device, options=options, defines=defines, include_paths=include_paths)

    @property
    def raw(self) -> pyopencl.Program:
        """The pyopencl program."""
        return pyopencl.Program(self._executable.raw)

    @property
    def log(self) -> str:
        """What the driver said while building or loading."""
        return self._executable.log

    @property
    def kernel_names(self) -> list[str]:
        """The kernels in the program."""
        return self._executable.kernel_names()

    @property
    def binary(self) -> bytes:
        """The built program, for `Program(binary=...)` on the same kind of device and driver."""
        return self._executable.binary()

    def kernel(self, name: str) -> Kernel:
        """The kernel of that name."""
        if name not in self._kernels:
            self._kernels[name] = Kernel(self, name)
        return self._kernels[name]

    def __repr__(self) -> str:
        return f"<Program of {', '.join(self.kernel_names) or 'no kernel'} on {self.device.name!r}>"


def prepare_launch(program: Program, global_size: Sequence[int], local_size: Sequence[int]) -> None:
    """Compile now, in the helper, what PoCL would compile in this process at a launch of these sizes."""
    program._executable.prepare_launch(global_size, local_size)
