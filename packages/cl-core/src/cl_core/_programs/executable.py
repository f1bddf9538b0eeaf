"""The inside of a `Program`: its built code, through the disk cache, and its kernels' signatures."""

import functools
import json
import math
import os
import re
from collections.abc import Callable, Sequence
from typing import Any

import pyopencl

from .._base import fork
from .._base.errors import BuildError, DeviceError
from .._devices.device import Device, quirks
from . import build, cache, signature, spirv
from .binary import decode_signature, encode_signature, pack, unpack
from .build import Built
from .options import source_flags
from .signature import Parameter
from .sources import Sources

_SMALL_GRID = 65535
_NEEDED_TO_PREPARE = ("POCL_WORK_GROUP_SPECIALIZATION", "POCL_KERNEL_CACHE")


class Executable:
    """Code built for a device from exactly one of `sources`, `il` and `binary`."""

    def __init__(
        self,
        device: Device,
        flags: list[str],
        sources: Sources | None,
        il: bytes | None = None,
        binary: bytes | None = None,
    ) -> None:
        self.device = device
        self.cached = False
        self._flags = flags = flags if sources is None else source_flags(flags, sources, device)
        self._sources = sources
        self._il = None if il is None else bytes(memoryview(il))
        self._key: str | None = None
        self._signatures: dict[str, list[Parameter] | None] = {}
        self._prepared: dict[str, set[bool]] = {}
        if sources is not None:
            hidden_inputs = not sources.complete or any(flag.startswith("-i") for flag in flags)
            code = None if hidden_inputs else sources.texts
            self._built = self._load_or_build(code, lambda: build.from_source(sources, flags, device))
        elif (module := self._il) is not None:
            self._built = self._load_or_build(
                [b"spirv", module], lambda: build.from_il(module, flags, device)
            )
        elif binary is not None:
            inner, self._signatures = unpack(bytes(memoryview(binary)), device)
            self._built = build.from_binary(inner, flags, device)
        self.raw, self.log = self._built.raw, self._built.log

    def _load_or_build(self, code: Sequence[str | bytes] | None, make: Callable[[], Built]) -> Built:
        if code is None or not cache.limit():
            return make()
        key = self._key = cache.key(*code, repr(self._flags), cache.fingerprint(self.device))
        if (binary := cache.load(key)) and (built := build.from_cache(binary, self._flags, self.device)):
            self.cached = True
            return built
        built = make()
        if not built.cacheable:
            self._key = None
        elif binary := _driver_binary(built.raw):
            cache.store(key, binary)
        return built

    @functools.cached_property
    def weight(self) -> float:
        """A bound on one work-item's cost, where a short kernel's is 1. It is infinite if there is a loop."""
        if self._il is not None:
            return math.inf if spirv.has_loop(self._il) else 1 + len(self._il) / 4096
        if self._sources is None or not self._sources.complete:
            return math.inf
        definitions = self._sources.texts[0].partition("#line")[0]
        text = "".join(file.text for file in self._sources.files) + definitions
        return math.inf if re.search(r"\b(for|while|goto)\b", text) else 1 + len(text) / 1024

    def kernel_names(self) -> list[str]:
        """The kernels in the program."""
        fork.check()
        # If there is no kernel, NVIDIA's driver crashes when asked for names, and Intel's refuses to count.
        try:
            if not self.raw.get_info(pyopencl.program_info.NUM_KERNELS):
                return []
        except pyopencl.LogicError:
            return []
        names = self.raw.get_info(pyopencl.program_info.KERNEL_NAMES).strip("\0")
        return [name for name in names.split(";") if name]

    def binary(self) -> bytes:
        """The bytes of `Program.binary`."""
        signatures = {name: self.signature(name) for name in self.kernel_names()}
        if binary := _driver_binary(self.raw):
            return pack(binary, signatures, self.device)
        raise DeviceError(f"{self.device} does not give out binaries")

    def new_kernel(self, name: str) -> pyopencl.Kernel:
        """A new kernel object, whose arguments nobody else sets."""
        if name not in (names := self.kernel_names()):
            raise KeyError(f"the program has no kernel {name!r}; it has {', '.join(names) or 'none'}")
        try:
            return build.new_kernel(self.raw, name)
        except pyopencl.Error as error:
            log = build.log_of(self.raw, self.device) or self.log
            raise BuildError(
                f"kernel {name!r} does not build for {self.device}: {error}\n{log}", log
            ) from None

    def signature(self, name: str) -> list[Parameter] | None:
        """A kernel's parameters, or None for a binary that does not record them."""
        if name not in self._signatures:
            if self._il is not None:
                self._signatures.update(spirv.signatures(self._il))
            elif self._sources is None:
                self._signatures[name] = signature.from_driver(self.new_kernel(name))
            else:
                self._signatures.update(self._source_signatures(self._sources))
        return self._signatures.get(name)

    def _source_signatures(self, sources: Sources) -> dict[str, list[Parameter] | None]:
        """The signatures of all kernels. They are cached too, since most drivers' binaries lack them."""
        key = self._key and cache.key(self._key, "signatures", *Parameter.__dataclass_fields__)
        if key and (stored := cache.load(key)):
            return {name: decode_signature(data) for name, data in json.loads(stored).items()}
        device, flags = self.device, self._flags
        built = build.from_source(sources, flags, device) if self.cached else self._built
        found = {name: built.parameters(name) for name in self.kernel_names()}
        resolved = iter(
            signature.resolve_types(
                [parameter for parameters in found.values() for parameter in parameters or ()],
                device,
                lambda text, name: build.new_kernel(
                    build.from_source(sources, flags, device, text).raw, name
                ),
            )
        )
        found = {name: each and [next(resolved) for _ in each] for name, each in found.items()}
        if key:
            data = {name: encode_signature(each) for name, each in found.items()}
            cache.store(key, json.dumps(data).encode())
        return found

    def prepare_launch(self, global_size: Sequence[int], local_size: Sequence[int]) -> None:
        """See `extend.prepare_launch`."""
        device = self.device
        if not (device._state.uses_helper and quirks(device).group_size_variable):
            return
        # PoCL names the code for a launch by its group size, its offset, and whether it is small.
        group, small = "{}-{}-{}-goffs0".format(*local_size, 1, 1), max(global_size) < _SMALL_GRID
        done = self._prepared.setdefault(group, set())
        if small in done or "0" in map(os.environ.get, _NEEDED_TO_PREPARE):
            return
        fork.check()
        if done:  # Once PoCL has compiled a group size for small launches, it skips that for large ones.
            device._state.helper("normal").stop()
        build.for_launch(_driver_binary(self.raw), self._flags, device, group + "-smallgrid" * small)
        done.add(small)


def _driver_binary(raw: Any) -> bytes:
    try:
        binaries = raw.get_info(pyopencl.program_info.BINARIES)
    except pyopencl.Error:
        return b""
    return bytes(max(binaries, key=len))
