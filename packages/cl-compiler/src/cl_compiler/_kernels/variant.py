"""One compilation of a kernel: for one device, rank, target and set of argument types."""

from __future__ import annotations

import functools
import numbers
from typing import Any

from cl_compiler import _pipeline
from cl_compiler._launch.generate import FITS, OTHER, PROBE, LaunchFunction, generate
from cl_compiler._launch.planner import Planner, Shape
from cl_compiler._typing.paths import Test
from cl_core import BuildError
from cl_core.extend import Launcher


class Variant:
    """Built code, and the function that launches it if it fits."""

    def __init__(self, lowered: _pipeline.Lowered, count: int, wanted_target: str | None) -> None:
        translation, kernel = lowered.translation, lowered.kernel
        self.lowered = lowered
        self.device = translation.device
        self.target = _pipeline.choose_target(lowered, wanted_target)
        self.launcher, self.largest_group = self._build(may_switch=not wanted_target)
        self.planner = planner = Planner(
            kernel.name,
            self.device,
            kernel.rank,
            translation.cooperative,
            self.largest_group,
            self.launcher.program,
            kernel.whole_groups,
        )
        self.launch: LaunchFunction = generate(
            translation, kernel, lowered.preconditions, count, self.launcher, planner
        )

    def _build(self, *, may_switch: bool) -> tuple[Launcher, int]:
        """Build for the target. If the driver fails, try scalar code, then OpenCL C for SPIR-V."""
        kernel = self.lowered.kernel
        code = self.spirv if self.target == "spirv" else self.opencl_c
        try:
            return _pipeline.build(self.lowered, code)
        except BuildError as error:
            if (kernel.lanes or 1) > 1:  # Without its vectoriser, Intel's runtime rejects such a hint.
                kernel.lanes = 1
                delattr(self, "spirv" if self.target == "spirv" else "opencl_c")
            elif may_switch and self.target == "spirv":
                self.target = "opencl-c"
            else:
                raise _pipeline.rejection(self.lowered, code, error.log or str(error)) from None
        return self._build(may_switch=may_switch)

    def fits(self, arguments: tuple[Any, ...]) -> bool:
        """Whether the code is right for some flat arguments, and for what the kernel captures now."""
        return self.launch(arguments, PROBE, None, None) == FITS

    def changed_number(self, arguments: tuple[Any, ...]) -> str | None:
        """The label of a compiled-in number, if a change in its value is why the variant does not fit."""
        outcome = self.launch(arguments, PROBE, None, None)
        if not isinstance(outcome, int) or outcome in (FITS, OTHER):
            return None
        precondition = self.lowered.translation.inputs.preconditions[outcome]
        is_number = isinstance(precondition.expected, numbers.Number) and not isinstance(
            precondition.expected, bool
        )
        return precondition.path.label if precondition.test is Test.VALUE and is_number else None

    def accepts(self, arguments: tuple[Any, ...], shape: Shape) -> bool:
        """Whether it fits, and a launch with these sizes meets its preconditions on sizes too."""
        return self.launch(arguments, *shape, PROBE) == FITS

    @functools.cached_property
    def spirv(self) -> bytes:
        return _pipeline.write_spirv(self.lowered)

    @functools.cached_property
    def opencl_c(self) -> str:
        return _pipeline.write_opencl_c(self.lowered)
