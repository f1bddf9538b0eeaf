"""The shortest way to launch a library's kernel: with arguments that are described once, for any shape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import cl_core as cl
from cl_compiler import _settings
from cl_compiler._kernels.kernel import Kernel
from cl_compiler._kernels.site import LaunchSite
from cl_compiler._kernels.variant import Variant
from cl_compiler._launch.generate import OTHER
from cl_compiler._launch.planner import Sizes
from cl_compiler._launch.templates import Count, Template, TemplateLaunch, fill, generate_for_template


def _misses(operands: Sequence[Any], shape: Sizes) -> int:
    return OTHER


class TemplateSite:
    """A place that launches a library's kernel on the fillings of one template.

    No shape may be empty or exceed `largest`, by which the group size is chosen.
    """

    __slots__ = ("_functions", "_global_size", "_largest", "_last", "_local_size", "_site", "_template")

    def __init__(
        self,
        kernel: Kernel,
        template: Template,
        largest: Sizes,
        global_size: tuple[Count, ...],
        local_size: Sizes | None = None,
    ) -> None:
        self._site, self._template, self._largest = LaunchSite(kernel._variants), template, largest
        self._global_size, self._local_size = global_size, local_size
        self._functions: dict[tuple[Variant, str | None], TemplateLaunch | None] = {}
        self._last: TemplateLaunch = _misses

    def launch(self, operands: Sequence[Any], shape: Sizes) -> cl.Event:
        """Launch the kernel. From a variant's second launch on, no argument is made."""
        outcome = self._last(operands, shape)
        if not isinstance(outcome, int):
            return outcome
        sizes = tuple([count.of(shape) for count in self._global_size])
        event = self._site.launch(sizes, self._local_size, None, fill(self._template, operands, shape))
        if (variant := self._site.variant) is not None and not _settings.simulates(True):
            self._prepare(variant, _settings.target(), operands)
        return event

    def _prepare(self, variant: Variant, target: str | None, operands: Sequence[Any]) -> None:
        if (variant, target) not in self._functions:
            self._functions[variant, target] = None
        elif (function := self._functions[variant, target]) is not None:
            self._last = function
        # The stride of an extent of 1 is not compiled for, so the variant must fit the largest shape.
        elif variant.fits(fill(self._template, operands, self._largest)):
            sizes = tuple([count.of(self._largest) for count in self._global_size])
            plan, lowered = variant.planner.plan(sizes, self._local_size), variant.lowered
            if plan is not None:
                self._last = self._functions[variant, target] = generate_for_template(
                    lowered.translation,
                    lowered.kernel,
                    lowered.preconditions,
                    variant.launcher,
                    self._template,
                    (len(operands), len(self._largest)),
                    self._global_size,
                    plan[2],
                    target,
                )
