"""Programs: building them from source, SPIR-V or a binary."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pyopencl
from pyopencl import _cl

from . import _cache, _selection
from ._errors import BuildError


class Program:
    """A built program."""

    def __init__(
        self,
        source: str | None = None,
        *,
        il: bytes | None = None,
        device: _selection.Selector | None = None,
        options: str | Sequence[str] = (),
        defines: Mapping[str, object] | None = None,
    ) -> None:
        self.device = chosen = _selection.device(device)
        flags = options.split() if isinstance(options, str) else list(options)
        flags += [f"-D{k}={v}" for k, v in (defines or {}).items()]
        if il is not None and "spirv" not in chosen.features:
            raise BuildError(f"{chosen} does not take SPIR-V")
        text = " ".join(flags).encode()
        key = _cache.key(
            source or il or "", text, chosen.name, chosen.platform.version, chosen.driver_version
        )
        binary = _cache.load(key)
        raw: Any
        if binary:
            raw = _cl._Program(chosen.context, [chosen.raw], [binary])
        elif il is not None:
            raw = _cl._create_program_with_il(chosen.context, il)
        else:
            raw = _cl._Program(chosen.context, source or "")
        try:
            raw._build(text, [chosen.raw])
        except pyopencl.Error as error:
            log = raw.get_build_info(chosen.raw, pyopencl.program_build_info.LOG)
            raise BuildError(f"{error}\n{log}", log) from None
        if not binary:
            _cache.store(key, raw.get_info(pyopencl.program_info.BINARIES)[0])
        self.raw = raw

    def _new_kernel(self, name: str) -> pyopencl.Kernel:
        return pyopencl.Kernel(self.raw, name)
