"""A kernel's parameters, as the driver describes them."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyopencl

from .._base.errors import BuildError
from .._devices.device import Device

SCALARS = {
    "char": "int8",
    "uchar": "uint8",
    "short": "int16",
    "ushort": "uint16",
    "int": "int32",
    "uint": "uint32",
    "long": "int64",
    "ulong": "uint64",
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "bool": "bool",
}
_BUILT_IN = re.compile(rf"(?:atomic_)?({'|'.join(SCALARS)})(2|3|4|8|16)?")
_OPAQUE = re.compile(r"(\w+ )*(image\dd\w*_t|sampler_t|queue_t)")
_ADDRESS = pyopencl.kernel_arg_address_qualifier
_SPACES: dict[Any, str] = {_ADDRESS.GLOBAL: "global", _ADDRESS.CONSTANT: "constant", _ADDRESS.LOCAL: "local"}
_LANES = (1, 2, 3, 4, 8, 16)
# A struct's layout shows in a sample: its bytes when its members are initialised with 1, 2, 3... up to this.
SAMPLE_VALUES = 120
_SAMPLE_BYTES = 1024


@dataclass(frozen=True)
class Parameter:
    """One parameter. For a pointer, the type is what it points to.

    `space` is "global", "constant", "local", "private" (by value) or "opaque" (an image or a sampler).
    A number or vector has a `scalar` dtype and `lanes`; a struct has a `size`, and perhaps a `sample` in
    hexadecimal. `const` is None where the program does not say, and so is whatever else is unknown.
    """

    name: str
    space: str
    type_name: str
    const: bool | None = None
    scalar: str | None = None
    lanes: int = 1
    any_sign: bool = False
    size: int | None = None
    sample: str | None = None

    @property
    def is_pointer(self) -> bool:
        """Whether it takes global, constant or local memory."""
        return self.space in ("global", "constant", "local")

    def __str__(self) -> str:
        if not self.is_pointer:
            return f"{self.type_name} {self.name}"
        const = "const " if self.const and self.space == "global" else ""
        return f"{self.space} {const}{self.type_name} *{self.name}"


def _built_in(parameter: Parameter, type_name: str) -> Parameter:
    match = _BUILT_IN.fullmatch(re.sub(r"^unsigned ", "u", type_name).removeprefix("signed "))
    if match is None:
        return parameter
    return replace(parameter, scalar=SCALARS[match[1]], lanes=int(match[2] or 1))


def from_description(name: str, type_name: str, address: int, qualifiers: int) -> Parameter:
    """A parameter from the driver's answers about it, with typedefs and structs unresolved."""
    type_name = type_name.strip("\0 ").removesuffix("*").strip()
    space = "opaque" if _OPAQUE.fullmatch(type_name) else _SPACES.get(address, "private")
    const = bool(qualifiers & pyopencl.kernel_arg_type_qualifier.CONST) or address == _ADDRESS.CONSTANT
    return _built_in(Parameter(name.strip("\0"), space, type_name, const), type_name)


def descriptions(kernel: Any) -> list[tuple[str, str, int, int]]:
    """What the driver says of each parameter of a pyopencl kernel."""
    info = pyopencl.kernel_arg_info
    questions = info.NAME, info.TYPE_NAME, info.ADDRESS_QUALIFIER, info.TYPE_QUALIFIER
    return [tuple(kernel.get_arg_info(index, each) for each in questions) for index in range(kernel.num_args)]


def from_driver(kernel: Any) -> list[Parameter] | None:
    """The parameters of a pyopencl kernel, or None if the driver does not have them."""
    try:
        answers = descriptions(kernel)
    except pyopencl.Error:
        return None
    return [from_description(*each) for each in answers]


def _probe_source(names: Sequence[str], candidates: Sequence[str], sampled: bool) -> str:
    """A kernel that writes each type's size, which built-in type it is, and the bytes of a sample."""
    values = ", ".join(map(str, range(1, SAMPLE_VALUES + 1)))
    declarations, body = ['#pragma clang diagnostic ignored "-Weverything"'], []
    for number, name in enumerate(names):
        which = " + ".join(
            f"{code} * __builtin_types_compatible_p({name}, {candidate})"
            for code, candidate in enumerate(candidates, 1)
        )
        body.append(f"cl_core_out[0] = sizeof({name}); cl_core_out[1] = {which};")
        if sampled:
            declarations.append(
                f"constant struct {{ {name} cl_core_value; }} cl_core_{number} = {{{values}}};"
            )
            body.append(
                f"for (uint cl_core_i = 0; cl_core_i < sizeof({name}) && cl_core_i < {_SAMPLE_BYTES}; "
                "cl_core_i++) cl_core_out[2 + cl_core_i] = "
                f"((constant volatile uchar *)&cl_core_{number})[cl_core_i];"
            )
        body.append(f"cl_core_out += {2 + _SAMPLE_BYTES};")
    return "\n".join([*declarations, "kernel void cl_core_probe(global uint *cl_core_out) {", *body, "}\n"])


def resolve_types(
    parameters: list[Parameter], device: Device, build: Callable[[str, str], pyopencl.Kernel]
) -> list[Parameter]:
    """Ask the compiler itself what the typedefs and structs are: drivers give only their names.

    `build(text, name)` builds the program with some text appended, and returns one of its kernels.
    """
    names = sorted(
        {
            parameter.type_name
            for parameter in parameters
            if parameter.scalar is None
            and parameter.space != "opaque"
            and re.fullmatch(r"(?!void$)(struct |union |enum )?\w+", parameter.type_name)
        }
    )
    if not names:
        return parameters
    candidates = [
        name + (str(lanes) if lanes > 1 else "")
        for name in SCALARS
        if name not in ("bool", "half") and (name != "double" or "fp64" in device.features)
        for lanes in _LANES
    ] + ["half"] * ("fp16" in device.features)
    for sampled in (True, False):
        try:
            probe = build(_probe_source(names, candidates, sampled), "cl_core_probe")
            break
        except BuildError:  # A struct that holds pointers takes no sample, and an incomplete one has no size.
            continue
    else:
        return parameters

    answers = np.zeros((len(names), 2 + _SAMPLE_BYTES), np.uint32)
    memory = pyopencl.Buffer(device.context, pyopencl.mem_flags.COPY_HOST_PTR, hostbuf=answers)
    probe.set_arg(0, memory)
    pyopencl.enqueue_nd_range_kernel(device._state.side_queue(), probe, (1,), None)
    pyopencl.enqueue_copy(device._state.side_queue(), answers, memory)

    def resolve(parameter: Parameter) -> Parameter:
        if parameter.type_name not in names:
            return parameter
        size, code, *sample = answers[names.index(parameter.type_name)].tolist()
        if 0 < code <= len(candidates):
            enumeration = parameter.type_name.startswith("enum ")
            return replace(_built_in(parameter, candidates[code - 1]), any_sign=enumeration)
        return replace(parameter, size=size, sample=bytes(sample[:size]).hex() if sampled else None)

    return list(map(resolve, parameters))
