"""A module's ids, types and constants, and its encoding as words in the order that SPIR-V demands."""

from __future__ import annotations

import array
import itertools
import struct

from cl_compiler._back.spirv import spec
from cl_compiler._back.spirv.spec import Capability, Decoration, Opcode, Storage
from cl_compiler._ir.types import Type

Words = list[int]

_WIDTH_CAPABILITIES = {
    Type.U8: Capability.INT8,
    Type.U16: Capability.INT16,
    Type.U64: Capability.INT64,
    Type.F64: Capability.FLOAT64,
}
_SIGNLESS = {Type.I8: Type.U8, Type.I16: Type.U16, Type.I32: Type.U32, Type.I64: Type.U64}


def instruction(opcode: int, *operands: int) -> Words:
    return [len(operands) + 1 << 16 | opcode, *operands]


def string(text: str) -> tuple[int, ...]:
    """Encode an ASCII string, with its terminator."""
    data = text.encode() + bytes(4 - len(text) % 4)
    return struct.unpack(f"<{len(data) // 4}I", data)


class _Types(dict[Type, int]):
    """The id of each type of the IR, declared on first use. OpenCL's integer types have no sign."""

    def __init__(self, module: Module) -> None:
        self.module = module

    def __missing__(self, type: Type) -> int:
        signless = _SIGNLESS.get(type, type)
        if signless in _WIDTH_CAPABILITIES:
            self.module.capabilities.add(_WIDTH_CAPABILITIES[signless])
        if type.lanes > 1:
            self[type] = self.module.vector(type.element, type.lanes)
        elif type is Type.BOOL:
            self[type] = self.module.type(Opcode.TYPE_BOOL)
        elif type.is_float:
            self[type] = self.module.type(Opcode.TYPE_FLOAT, type.bits)
        else:
            self[type] = self.module.type(Opcode.TYPE_INT, type.bits, 0)
        return self[type]


class Module:
    """The sections of a module as they grow."""

    def __init__(self) -> None:
        self.new_id = itertools.count(1).__next__
        self.library = self.new_id()
        self.minor_version = 0
        self.capabilities: set[int] = {Capability.ADDRESSES, Capability.KERNEL}
        self.extensions: set[str] = set()
        self.names: Words = []
        self.decorations: Words = []
        self.declarations: Words = []
        self.code: Words = []
        self.scalars = _Types(self)
        self.inputs: dict[int, int] = {}
        self._types: dict[tuple[int, ...], int] = {}
        self._constants: dict[tuple[int, ...], int] = {}

    def type(self, opcode: int, *operands: int) -> int:
        """The id of a type, which is declared only once."""
        key = (opcode, *operands)
        found = self._types.get(key)
        if found is None:
            found = self._types[key] = self.new_id()
            self.declarations += instruction(opcode, found, *operands)
        return found

    def pointer(self, storage: int, pointee: int) -> int:
        return self.type(Opcode.TYPE_POINTER, storage, pointee)

    def vector(self, type: Type, count: int) -> int:
        """The id of a vector type, or for a count of one, of the scalar."""
        if count > 4:
            self.capabilities.add(Capability.VECTOR16)
        return self.scalars[type] if count == 1 else self.type(Opcode.TYPE_VECTOR, self.scalars[type], count)

    def constant(self, type: Type, value: float) -> int:
        if type.lanes > 1:
            return self.composite(type, (self.constant(type.element, value),) * type.lanes)
        if type.is_float:
            bits = int.from_bytes(struct.pack("<f" if type is Type.F32 else "<d", value), "little")
        else:
            bits = int(value) & (1 << type.bits) - 1
        key = (self.scalars[type], bits)
        found = self._constants.get(key)
        if found is None:
            found = self._constants[key] = self.new_id()
            if type is Type.BOOL:
                opcode = Opcode.CONSTANT_TRUE if bits else Opcode.CONSTANT_FALSE
                self.declarations += instruction(opcode, key[0], found)
            else:
                words = (bits & 0xFFFFFFFF, bits >> 32) if type.bits == 64 else (bits,)
                self.declarations += instruction(Opcode.CONSTANT, key[0], found, *words)
        return found

    def composite(self, type: Type, lanes: tuple[int, ...]) -> int:
        """The constant vector of some constants."""
        key = (self.scalars[type], *lanes)
        if key not in self._constants:
            self._constants[key] = self.new_id()
            self.declarations += instruction(Opcode.CONSTANT_COMPOSITE, key[0], self._constants[key], *lanes)
        return self._constants[key]

    def variable(self, section: Words, storage: int, pointee: int) -> int:
        """Declare a variable in the module's declarations, or at the head of a function."""
        pointer, variable = self.pointer(storage, pointee), self.new_id()
        section += instruction(Opcode.VARIABLE, pointer, variable, storage)
        return variable

    def input(self, built_in: int, type: int) -> int:
        """The variable that holds an id or size."""
        if built_in not in self.inputs:
            variable = self.inputs[built_in] = self.variable(self.declarations, Storage.INPUT, type)
            self.decorate(variable, Decoration.BUILT_IN, built_in)
            self.decorate(variable, Decoration.CONSTANT)
        return self.inputs[built_in]

    def decorate(self, target: int, *decoration: int) -> None:
        self.decorations += instruction(Opcode.DECORATE, target, *decoration)

    def name(self, target: int, name: str) -> None:
        """Name an id, for those who read a disassembly."""
        if name:
            self.names += instruction(Opcode.NAME, target, *string(name))

    def encode(self, entry: int, name: str, contract: bool, lanes: int | None = None) -> bytes:
        """The finished module, with one entry point."""
        words = [spec.MAGIC, 1 << 16 | max(self.minor_version, (lanes or 0) > 1) << 8, 0, self.new_id(), 0]
        if lanes and lanes > 1:
            self.capabilities.add(spec.Capability.SUBGROUP_DISPATCH)
        for capability in sorted(self.capabilities):
            words += instruction(Opcode.CAPABILITY, capability)
        for extension in sorted(self.extensions):
            words += instruction(Opcode.EXTENSION, *string(extension))
        words += instruction(Opcode.EXT_INST_IMPORT, self.library, *string("OpenCL.std"))
        words += instruction(Opcode.MEMORY_MODEL, spec.ADDRESSING_PHYSICAL64, spec.MEMORY_MODEL_OPENCL)
        interface = (*string(name), *self.inputs.values())
        words += instruction(Opcode.ENTRY_POINT, spec.EXECUTION_MODEL_KERNEL, entry, *interface)
        if not contract:
            words += instruction(Opcode.EXECUTION_MODE, entry, spec.MODE_CONTRACTION_OFF)
        if lanes == 1:  # Intel's runtime does not vectorise a kernel with a vector type hint.
            words += instruction(Opcode.EXECUTION_MODE, entry, spec.MODE_VEC_TYPE_HINT, spec.HINT_FLOAT4)
        elif lanes:
            words += instruction(Opcode.EXECUTION_MODE, entry, spec.MODE_SUBGROUP_SIZE, lanes)
        words += self.names + self.decorations + self.declarations + self.code
        return array.array("I", words).tobytes()
