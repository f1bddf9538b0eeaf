"""The options with which a driver builds a kernel's code."""

from __future__ import annotations

from cl_compiler._ir import nodes, walk
from cl_core import Device
from cl_core.extend import CAUTIOUS, NO_VECTORISER, quirks


def build_options(kernel: nodes.KernelIR, device: Device, target: str) -> tuple[str, ...]:
    """The build options for what the writer of a target ("spirv" or "opencl-c") makes of a kernel."""
    options = ["-w"]  # A warning about generated code is nothing that the user could act on.
    if kernel.fast_math:
        options.append("-cl-fast-relaxed-math")
    elif "correctly_rounded_divide_sqrt" in device.features:
        options.append("-cl-fp32-correctly-rounded-divide-sqrt")
    # OpenCL C 1.2 has no sub-group functions, apart from Intel's extension and our own in PTX.
    standard = "subgroups" in device.features and "ptx" not in device.features
    standard &= "cl_intel_subgroups" not in device.extensions
    if target == "opencl-c" and standard and _has_sub_groups(kernel):
        options.append("-cl-std=CL{}.{}".format(*device.opencl_c_version))
    # Intel's runtime implements sub-groups as vectors, so it ignores `lanes=1` in a kernel that has them.
    ignores_hint = kernel.lanes == 1 and _has_sub_groups(kernel)
    if ignores_hint or inlined_size(kernel) > quirks(device).longest_vectorised:
        options.append(NO_VECTORISER)
    elif quirks(device).cautious_switches:
        options.append(CAUTIOUS)
    return tuple(options)


def inlined_size(kernel: nodes.KernelIR) -> int:
    """How many statements a driver has once it has inlined every call."""
    sizes: dict[nodes.Function, int] = {}

    def size(body: nodes.Body) -> int:
        return sum(sizes[step.function] if type(step) is nodes.Call else 1 for step in walk.walk(body))

    for function in kernel.functions:
        sizes[function] = size(function.body)
    return size(kernel.body)


def _has_sub_groups(kernel: nodes.KernelIR) -> bool:
    return any(type(statement) is nodes.SubGroup for body in kernel.bodies for statement in walk.walk(body))
