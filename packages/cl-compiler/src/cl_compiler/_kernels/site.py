"""The fast path of every launch: try the variant that the last launch from the same place used."""

from __future__ import annotations

import contextlib
from typing import Any

import cl_core as cl
from cl_compiler import _settings
from cl_compiler._kernels.variant import Variant
from cl_compiler._kernels.variants import Variants
from cl_compiler._launch.generate import OTHER, WaitFor
from cl_compiler._launch.planner import Size
from cl_core.extend import view_of


def _devices(value: Any) -> list[cl.Device]:
    if isinstance(value, tuple):
        return [device for item in value for device in _devices(item)]
    if hasattr(type(value), "__dataclass_fields__"):
        return _devices(tuple(getattr(value, name, None) for name in value.__dataclass_fields__))
    view = view_of(value)
    return [] if view is None else [view.allocation.device]


class LaunchSite:
    """A place that launches a kernel, and remembers the variant that it last used.

    Given a variant, it launches only on that one's device and for its target.
    """

    __slots__ = ("_device", "_last", "_library", "_target", "_variants")

    def __init__(self, variants: Variants, fixed: Variant | None = None) -> None:
        self._variants, self._library = variants, variants.options.library
        self._device = fixed.device if fixed else None
        self._target = fixed.target if fixed else variants.options.target
        self._last = (fixed.target, fixed.launch, fixed) if fixed else variants.latest

    @property
    def variant(self) -> Variant | None:
        """The variant that the next launch will try first."""
        return self._last[2]

    def launch(
        self, global_size: Size, local_size: Size | None, wait_for: WaitFor, arguments: tuple[Any, ...]
    ) -> cl.Event:
        """Launch the kernel on its flat arguments."""
        target, launch, previous = self._last
        wanted = self._target or _settings.target()
        simulated = _settings.simulates(self._library)
        outcome = (
            launch(arguments, global_size, local_size, wait_for)
            if wanted == target and not simulated
            else OTHER
        )
        if not isinstance(outcome, int):
            return outcome
        variants = self._variants
        with self._on_device(arguments):
            if simulated:
                return variants.simulate(arguments, (global_size, local_size), wait_for, wanted)
            event, variant = variants.launch(
                arguments, global_size, local_size, wait_for, wanted, previous, outcome
            )
        # A variant with no preconditions on sizes fits every launch, and so would hide the faster ones.
        if variant.lowered.preconditions.has_sample and self._device in (None, variant.device):
            self._last = variants.latest = wanted, variant.launch, variant
        return event

    def _on_device(self, arguments: tuple[Any, ...]) -> contextlib.AbstractContextManager[object]:
        if self._device is None:
            return contextlib.nullcontext()
        for device in _devices(arguments):
            if device is not self._device:
                problem = f"{self._variants.function.__name__}() was compiled for {self._device!r}"
                raise ValueError(f"{problem}, but its arguments are on {device!r}")
        return cl.use_device(self._device)
