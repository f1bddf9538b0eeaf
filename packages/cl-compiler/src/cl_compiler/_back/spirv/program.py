"""Lay out the module of a kernel: its functions, their parameters and their variables."""

from __future__ import annotations

from collections.abc import Sequence

from cl_compiler._back.spirv.module import Module, instruction
from cl_compiler._back.spirv.spec import Decoration, Opcode, Storage
from cl_compiler._back.spirv.statements import STORAGE, Callees, Statements
from cl_compiler._ir import nodes, walk
from cl_compiler._ir.operations import SubGroupOp
from cl_compiler._ir.types import Memory, Space, Type, Value
from cl_core import Device
from cl_core.extend import quirks


def lacks_shuffles(kernel: nodes.KernelIR, device: Device) -> bool:
    """Whether a kernel shuffles, and the device's SPIR-V is too old to say that."""
    if (device.spirv_version or (1, 0)) >= (1, 3) or "cl_intel_subgroups" in device.extensions:
        return False
    steps = (step for body in kernel.bodies for step in walk.walk(body))
    return any(type(step) is nodes.SubGroup and step.op is SubGroupOp.SHUFFLE for step in steps)


def write(kernel: nodes.KernelIR, device: Device) -> bytes:
    """The SPIR-V module of a lowered kernel."""
    module = Module()
    uses: dict[nodes.Function, walk.Uses] = {}
    kernel_uses = walk.uses(kernel.body, uses)
    callees: Callees = {}
    for function in kernel.functions:
        if function in uses:
            hidden = walk.hidden_arguments(uses[function])
            writer = _Function(module, kernel, device, callees)
            written = writer.write(
                [*function.arguments, *hidden], function.results, function.body, uses[function]
            )
            callees[function] = (*written, hidden)
    writer = _Function(module, kernel, device, callees)
    entry, _ = writer.write(walk.signature(kernel), (), kernel.body, kernel_uses)
    # We have already fused what we want fused.
    contract = kernel.fast_math if quirks(device).contraction_relaxes else kernel.contract
    return module.encode(entry, walk.entry_name(kernel), contract, kernel.lanes)


class _Function(Statements):
    def write(
        self, parameters: Sequence[Memory | Value], results: Sequence[Type], body: nodes.Body, used: walk.Uses
    ) -> tuple[int, int]:
        """Add the function to the module, and give its id and result type."""
        module = self.module
        returned = self.types[results[0]] if len(results) == 1 else module.type(Opcode.TYPE_VOID)
        declared: list[tuple[int, int]] = []
        for parameter in parameters:
            given = module.new_id()
            module.name(given, walk.plain_name(parameter.name))
            if isinstance(parameter, Memory):
                self.pointers[parameter] = given
                declared.append((self.pointer_type(parameter), given))
            else:
                self.ids[parameter] = given
                declared.append((self.types[parameter.type], given))
        for type in results if len(results) > 1 else ():
            self.outputs.append(module.new_id())
            declared.append((module.pointer(Storage.FUNCTION, self.types[type]), self.outputs[-1]))

        first_block = self.block = module.new_id()
        self.declare(used)
        self.body(body, Opcode.UNREACHABLE if results else Opcode.RETURN)

        function = module.new_id()
        signature = module.type(Opcode.TYPE_FUNCTION, returned, *(type for type, _ in declared))
        module.code += instruction(Opcode.FUNCTION, returned, function, 0, signature)
        for entry in declared:
            module.code += instruction(Opcode.FUNCTION_PARAMETER, *entry)
        module.code += instruction(Opcode.LABEL, first_block) + self.head + self.code
        module.code += instruction(Opcode.FUNCTION_END)
        return function, returned

    def pointer_type(self, memory: Memory) -> int:
        return self.module.pointer(STORAGE[memory.space], self.types[memory.element])

    def declare(self, used: walk.Uses) -> None:
        module = self.module
        for memory in used.memories:
            if memory not in self.pointers:
                length = module.constant(Type.U64, memory.length or 1)
                type = module.type(Opcode.TYPE_ARRAY, self.types[memory.element], length)
                local = memory.space is Space.LOCAL
                section = module.declarations if local else self.head
                whole = module.variable(section, STORAGE[memory.space], type)
                module.decorate(whole, Decoration.ALIGNMENT, 16)
                self.pointers[memory] = (
                    self.make(Opcode.BITCAST, self.pointer_type(memory), whole) if local else whole
                )
        for variable in used.variables:
            self.pointers[variable] = module.variable(self.head, Storage.FUNCTION, self.types[variable.type])
            self.do(Opcode.STORE, self.pointers[variable], module.constant(variable.type, 0))
