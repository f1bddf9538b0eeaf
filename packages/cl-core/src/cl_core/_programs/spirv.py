"""Reading a SPIR-V module: whether it is complete, and its kernels' parameters."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace

from .._base.errors import BuildError
from .._devices.device import Device
from .signature import SCALARS, Parameter

MAGIC = struct.pack("=I", 0x07230203)
_HEADER_WORDS = 5

_NAME, _ENTRY_POINT, _CAPABILITY = 5, 15, 17
_INT, _FLOAT, _VECTOR, _IMAGE, _SAMPLER, _ARRAY, _STRUCT, _POINTER = 21, 22, 23, 25, 26, 28, 30, 32
_CONSTANT, _FUNCTION, _PARAMETER, _FUNCTION_END, _DECORATE = 43, 54, 55, 56, 71
_LABEL, _BRANCH, _BRANCH_CONDITIONAL, _SWITCH = 248, 249, 250, 251
_KERNEL_CAPABILITY, _KERNEL_MODEL = 6, 6
_PACKED, _NO_WRITE = (10,), (38, 6)
_SPACES = {0: "constant", 4: "local", 5: "global"}
_C_NAMES = {dtype: name for name, dtype in SCALARS.items()}
# The capabilities that need a feature of the device.
_NEEDS = {9: "fp16", 10: "fp64", 12: "int64_atomics"}


def _instructions(module: bytes) -> Iterator[tuple[int, tuple[int, ...]]]:
    words = struct.unpack(f"={len(module) // 4}I", module)
    at = _HEADER_WORDS
    while at < len(words):
        count = words[at] >> 16
        if not count or at + count > len(words):
            raise BuildError(f"the SPIR-V module is damaged or cut short at word {at}")
        yield words[at] & 0xFFFF, words[at + 1 : at + count]
        at += count


def _string(words: tuple[int, ...]) -> str:
    return struct.pack(f"<{len(words)}I", *words).partition(b"\0")[0].decode(errors="replace")


def check(module: bytes, device: Device) -> None:
    """Refuse the obviously bad modules, on which a driver would abort. This is no full validation."""
    if device.spirv_version is None:
        raise BuildError(f"{device} does not take SPIR-V (the feature 'spirv'); give it OpenCL C")
    if len(module) % 4 or len(module) < 4 * _HEADER_WORDS or not module.startswith(MAGIC):
        raise BuildError("this is not a binary SPIR-V module in the machine's byte order")
    (word,) = struct.unpack_from("=I", module, 4)
    version = (word >> 16, word >> 8 & 0xFF)
    if not (1, 0) <= version <= device.spirv_version:
        limit = ".".join(map(str, device.spirv_version))
        raise BuildError(f"the module is SPIR-V {version[0]}.{version[1]}, and {device} takes up to {limit}")
    capabilities: set[int] = set()
    entries: set[int] = set()
    functions: set[int] = set()
    opcode = 0
    for opcode, operands in _instructions(module):
        if opcode == _CAPABILITY:
            capabilities.update(operands)
        elif opcode == _ENTRY_POINT:
            entries.update(operands[1:2])
        elif opcode == _FUNCTION:
            functions.update(operands[1:2])
    if opcode != _FUNCTION_END or entries - functions:
        raise BuildError("the SPIR-V module is cut short")
    if _KERNEL_CAPABILITY not in capabilities:
        raise BuildError("the SPIR-V module is for graphics: OpenCL needs the Kernel capability")
    for capability, feature in _NEEDS.items():
        if capability in capabilities and feature not in device.features:
            raise BuildError(f"the SPIR-V module needs the feature {feature!r}, which {device} lacks")


def has_loop(module: bytes) -> bool:
    """Whether a branch may lead to an earlier block."""
    labels: set[int] = set()
    for opcode, operands in _instructions(module):
        if opcode == _LABEL:
            labels.update(operands)
        elif opcode in (_BRANCH, _BRANCH_CONDITIONAL, _SWITCH) and not labels.isdisjoint(operands):
            return True
    return False


@dataclass(frozen=True)
class _Type:
    parameter: Parameter
    size: int = 0
    alignment: int = 1


def _number(scalar: str, lanes: int, itemsize: int) -> _Type:
    name = _C_NAMES[scalar] + (str(lanes) if lanes > 1 else "")
    size = itemsize * (4 if lanes == 3 else lanes)
    # OpenCL's SPIR-V has no signedness.
    return _Type(Parameter("", "private", name, None, scalar, lanes, scalar.startswith("int")), size, size)


def _struct(members: list[_Type], packed: bool) -> _Type:
    size, alignment = 0, 1
    for member in members:
        step = 1 if packed else member.alignment
        size += -size % step + member.size
        alignment = max(alignment, step)
    size += -size % alignment
    known = all(member.size for member in members)
    return _Type(Parameter("", "private", "struct", size=size if known else None), size * known, alignment)


def signatures(module: bytes) -> dict[str, list[Parameter]]:
    """The parameters of each kernel in a module that a driver has built."""
    unknown = _Type(Parameter("", "private", "void"))
    names: dict[int, str] = {}
    entries: dict[str, int] = {}
    constants: dict[int, int] = {}
    decorations: set[tuple[int, ...]] = set()
    types: dict[int, _Type] = {}
    functions: dict[int, list[Parameter]] = {}
    parameters: list[Parameter] = []
    for opcode, operands in _instructions(module):
        first, rest = operands[0] if operands else 0, operands[1:]
        if opcode == _NAME:
            names[first] = _string(rest)
        elif opcode == _ENTRY_POINT and first == _KERNEL_MODEL:
            entries[_string(rest[1:])] = rest[0]
        elif opcode == _DECORATE:
            decorations.add(operands)
        elif opcode == _CONSTANT:
            constants[rest[0]] = rest[1]
        elif opcode in (_INT, _FLOAT):
            scalar = f"{'int' if opcode == _INT else 'float'}{rest[0]}"
            types[first] = _number(scalar, 1, rest[0] // 8) if scalar in _C_NAMES else unknown
        elif opcode == _VECTOR and (element := types.get(rest[0], unknown)).parameter.scalar:
            types[first] = _number(element.parameter.scalar, rest[1], element.size)
        elif opcode == _ARRAY:
            element = types.get(rest[0], unknown)
            types[first] = replace(element, size=element.size * constants.get(rest[1], 0))
        elif opcode == _STRUCT:
            types[first] = _struct([types.get(i, unknown) for i in rest], (first, *_PACKED) in decorations)
        elif opcode in (_IMAGE, _SAMPLER):
            types[first] = _Type(Parameter("", "opaque", "image" if opcode == _IMAGE else "sampler_t"))
        elif opcode == _POINTER:
            target, space = types.get(rest[1], unknown).parameter, _SPACES.get(rest[0], "private")
            if target.type_name == "char" and space != "private":  # SPIR-V writes void * this way too.
                target = unknown.parameter
            types[first] = _Type(replace(target, space=space, const=space == "constant" or None))
        elif opcode == _FUNCTION:
            parameters = functions[rest[0]] = []
        elif opcode == _PARAMETER:
            parameter = types.get(first, unknown).parameter
            const = parameter.const or (rest[0], *_NO_WRITE) in decorations or None
            parameters.append(
                replace(parameter, name=names.get(rest[0], f"arg{len(parameters)}"), const=const)
            )
    return {name: functions[function] for name, function in entries.items()}
