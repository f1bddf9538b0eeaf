"""Programs, from OpenCL C, SPIR-V or a binary, and through the disk cache."""

from __future__ import annotations

import functools
import json
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import pyopencl

from .._base import fork
from .._base.errors import BuildError, DeviceError
from .._devices import selection
from .._devices.selection import Selector
from .._drivers import settings
from .._programs import binary as _binary
from .._programs import build as _build
from .._programs import cache, signature, spirv
from .._programs import options as _options
from .._programs.build import Built
from .._programs.signature import Parameter
from .._programs.sources import Sources, read_text

if TYPE_CHECKING:
    from .kernel import Kernel

PathLike: TypeAlias = str | os.PathLike[str]

_SMALL_GRID = 65535
_NEEDED_TO_PREPARE = ("POCL_WORK_GROUP_SPECIALIZATION", "POCL_KERNEL_CACHE")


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
        self.device = chosen = selection.device(device)
        self.source = source
        self.cached = False
        self._il = None if il is None else bytes(memoryview(il))
        self._sources: Sources | None = None
        self._key: str | None = None
        self._signatures: dict[str, list[Parameter] | None] = {}
        self._kernels: dict[str, Kernel] = {}
        self._prepared: dict[str, set[bool]] = {}
        self._flags, paths, macros = _options.split_options(options)
        paths += map(Path, [include_paths] if isinstance(include_paths, str | os.PathLike) else include_paths)

        if source is not None:
            folders = [path.absolute() for path in paths]
            self._sources = sources = Sources(source, _path, folders, {**macros, **(defines or {})}, chosen)
            self._flags = _options.source_flags(self._flags, sources, chosen)
            hidden_inputs = not sources.complete or any(flag.startswith("-i") for flag in self._flags)
            code = None if hidden_inputs else sources.texts
            self._built = self._load_or_build(code, lambda: _build.from_source(sources, self._flags, chosen))
        elif defines or paths or macros:
            raise TypeError("definitions and include paths apply only to OpenCL C source")
        elif (module := self._il) is not None:

            def build() -> Built:
                spirv.check(module, chosen)
                return _build.from_il(module, self._flags, chosen)

            self._built = self._load_or_build([b"spirv", module], build)
        elif binary is not None:
            inner, self._signatures = _binary.unpack(bytes(memoryview(binary)), chosen)
            self._built = _build.from_binary(inner, self._flags, chosen)
        self._raw = self._built.raw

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
        elif content.startswith(_binary.MAGIC):
            code = {"binary": content}
        else:
            code = {"source": read_text(file), "_path": file}
        return cls(**code, device=device, options=options, defines=defines, include_paths=include_paths)

    def _load_or_build(self, code: Sequence[str | bytes] | None, build: Callable[[], Built]) -> Built:
        if code is None or not cache.limit():
            return build()
        key = self._key = cache.key(*code, repr(self._flags), settings.fingerprint(self.device))
        if (binary := cache.load(key)) and (built := _build.from_cache(binary, self._flags, self.device)):
            self.cached = True
            return built
        built = build()
        if not built.cacheable:
            self._key = None
        elif binary := _driver_binary(built.raw):
            cache.store(key, binary)
        return built

    @functools.cached_property
    def _weight(self) -> float:
        """A bound on the cost of one work-item, a short kernel's being 1. Only code with no loop has one."""
        if self._il is not None:
            return math.inf if spirv.has_loop(self._il) else 1 + len(self._il) / 4096
        if self._sources is None or not self._sources.complete:
            return math.inf
        text = (
            "".join(file.text for file in self._sources.files) + self._sources.texts[0].partition("#line")[0]
        )
        return math.inf if re.search(r"\b(for|while|goto)\b", text) else 1 + len(text) / 1024

    @property
    def raw(self) -> pyopencl.Program:
        """The pyopencl program."""
        return pyopencl.Program(self._raw)

    @property
    def log(self) -> str:
        """What the driver said while building or loading."""
        return self._built.log

    @property
    def kernel_names(self) -> list[str]:
        """The kernels in the program."""
        fork.check()
        # Asked for the names in a program with no kernel, NVIDIA's driver crashes. Intel's refuses both.
        try:
            if not self._raw.get_info(pyopencl.program_info.NUM_KERNELS):
                return []
        except pyopencl.LogicError:
            return []
        names = self._raw.get_info(pyopencl.program_info.KERNEL_NAMES).strip("\0")
        return [name for name in names.split(";") if name]

    @property
    def binary(self) -> bytes:
        """The built program, for `Program(binary=...)` on the same kind of device and driver."""
        signatures = {name: self._signature(name) for name in self.kernel_names}
        if binary := _driver_binary(self._raw):
            return _binary.pack(binary, signatures, self.device)
        raise DeviceError(f"{self.device} does not give out binaries")

    def kernel(self, name: str) -> Kernel:
        """The kernel of that name."""
        from .kernel import Kernel

        if name not in self._kernels:
            self._kernels[name] = Kernel(self, name)
        return self._kernels[name]

    def _new_kernel(self, name: str) -> pyopencl.Kernel:
        if name not in (names := self.kernel_names):
            raise KeyError(f"the program has no kernel {name!r}; it has {', '.join(names) or 'none'}")
        try:
            return _build.new_kernel(self._raw, name)
        except pyopencl.Error as error:
            log = _build.log_of(self._raw, self.device) or self.log
            raise BuildError(
                f"kernel {name!r} does not build for {self.device}: {error}\n{log}", log
            ) from None

    def _signature(self, name: str) -> list[Parameter] | None:
        """A kernel's parameters, or None for a binary that does not tell."""
        if name not in self._signatures:
            if self._il is not None:
                self._signatures.update(spirv.signatures(self._il))
            elif self._sources is None:
                self._signatures[name] = signature.from_driver(self._new_kernel(name))
            else:
                self._signatures.update(self._source_signatures(self._sources))
        return self._signatures.get(name)

    def _source_signatures(self, sources: Sources) -> dict[str, list[Parameter] | None]:
        """The signatures of all kernels. They are cached too, since most drivers' binaries lack them."""
        key = self._key and cache.key(self._key, "signatures", *Parameter.__dataclass_fields__)
        if key and (stored := cache.load(key)):
            return {name: _binary.decode_signature(data) for name, data in json.loads(stored).items()}
        device, flags = self.device, self._flags
        built = _build.from_source(sources, flags, device) if self.cached else self._built
        found = {name: signature.from_driver(built.describe(name)) for name in self.kernel_names}
        resolved = iter(
            signature.resolve_types(
                [parameter for parameters in found.values() for parameter in parameters or ()],
                device,
                lambda text, name: _build.new_kernel(
                    _build.from_source(sources, flags, device, text).raw, name
                ),
            )
        )
        found = {name: each and [next(resolved) for _ in each] for name, each in found.items()}
        if key:
            data = {name: _binary.encode_signature(each) for name, each in found.items()}
            cache.store(key, json.dumps(data).encode())
        return found

    def __repr__(self) -> str:
        return f"<Program of {', '.join(self.kernel_names) or 'no kernel'} on {self.device.name!r}>"


def prepare_launch(program: Program, global_size: Sequence[int], local_size: Sequence[int]) -> None:
    """Compile now, in the helper, what PoCL would compile in this process at a launch of these sizes."""
    device = program.device
    if not (device._builds_apart and device._quirks.group_size_variable):
        return
    # These are the parts of PoCL's name for the code of a launch with no offset.
    group, small = "{}-{}-{}-goffs0".format(*local_size, 1, 1), max(global_size) < _SMALL_GRID
    done = program._prepared.setdefault(group, set())
    if small in done or "0" in map(os.environ.get, _NEEDED_TO_PREPARE):
        return
    fork.check()
    if done:  # A PoCL that has compiled a group for small launches thinks it has done so for large ones too.
        device._helper.stop()
    _build.for_launch(_driver_binary(program._raw), program._flags, device, group + "-smallgrid" * small)
    done.add(small)


def _driver_binary(raw: Any) -> bytes:
    try:
        binaries = raw.get_info(pyopencl.program_info.BINARIES)
    except pyopencl.Error:
        return b""
    return bytes(max(binaries, key=len))
