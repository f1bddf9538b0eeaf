"""Lay out the C of a kernel: pragmas, functions, their parameters and their declarations."""

from __future__ import annotations

from collections.abc import Sequence

from cl_compiler._back.opencl_c.expressions import TYPE_NAMES, literal
from cl_compiler._back.opencl_c.flow import Flow
from cl_compiler._back.opencl_c.steps import Callees
from cl_compiler._back.opencl_c.support import Support
from cl_compiler._ir import nodes, walk
from cl_compiler._ir.types import Constant, Memory, Space, Type, Value
from cl_core import Device
from cl_core.extend import quirks

_WIDEST_HEADING = 100


def write(kernel: nodes.KernelIR, device: Device) -> str:
    """The OpenCL C source of a lowered kernel."""
    uses: dict[nodes.Function, walk.Uses] = {}
    kernel_uses = walk.uses(kernel.body, uses)
    support = Support(device)
    support.overlapping = _overlapping(kernel.buffers, kernel_uses.written)
    callees: Callees = {}
    parts = []
    for function in kernel.functions:
        if function in uses:
            used = uses[function]
            name = f"py_{len(callees) + 1}_{walk.plain_name(function.name)}"
            if name == walk.entry_name(kernel):
                name += "_"
            hidden = walk.hidden_arguments(used)
            callees[function] = name, hidden
            returned = TYPE_NAMES[function.results[0]] if len(function.results) == 1 else "void"
            writer = _Function(support, callees, [*function.arguments, *hidden], kernel_uses.written)
            writer.give(function.results)
            parts.append(writer.text(f"static {returned} {name}", function.body, used))
    writer = _Function(support, callees, walk.signature(kernel), kernel_uses.written)
    hint = f"__attribute__((intel_vec_len_hint({kernel.lanes})))\n" if kernel.lanes else ""
    parts.append(hint + writer.text(f"__kernel void {walk.entry_name(kernel)}", kernel.body, kernel_uses))
    contract = kernel.fast_math if quirks(device).contraction_relaxes else kernel.contract
    contraction = f"#pragma OPENCL FP_CONTRACT {'ON' if contract else 'OFF'}"
    return "\n\n".join(["\n".join([contraction, *support.preamble()]), *parts]) + "\n"


def _overlapping(buffers: list[Memory], written: set[Memory]) -> frozenset[Memory]:
    """The written buffers that C's strict aliasing rule would assume not to overlap another."""
    typed = [buffer for buffer in buffers if buffer.element.bits > 8]
    kinds = {(buffer.element.is_float, buffer.element.bits) for buffer in typed}
    return frozenset(written.intersection(typed) if len(kinds) > 1 else ())


class _Function(Flow):
    def __init__(
        self, support: Support, callees: Callees, parameters: Sequence[Memory | Value], written: set[Memory]
    ) -> None:
        super().__init__(support, callees)
        self.parameters = []
        for parameter in parameters:
            if isinstance(parameter, Memory):
                qualifiers = f"__{parameter.space.value}{'' if parameter in written else ' const'}"
                self.parameters.append(f"{qualifiers} {support.element(parameter)} *{self.memory(parameter)}")
            else:
                self.parameters.append(f"{TYPE_NAMES[parameter.type]} {self.name(parameter)}")

    def memory(self, memory: Memory) -> str:
        self.doubles |= memory.element is Type.F64
        name = self.places[memory] = self.names.new(memory.name, "memory")
        return name

    def give(self, results: Sequence[Type]) -> None:
        self.doubles |= Type.F64 in results
        if len(results) > 1:
            for type in results:
                self.outputs.append(self.names.new("", "result"))
                self.parameters.append(f"{TYPE_NAMES[type]} *{self.outputs[-1]}")

    def text(self, heading: str, body: nodes.Body, used: walk.Uses) -> str:
        for memory in used.memories:
            if memory not in self.places:
                local = memory.space is Space.LOCAL
                aligned = " __attribute__((aligned(16)))" * (local or memory.element is Type.U8)
                declarator = f"{self.memory(memory)}[{memory.length or 1}]"
                self.line(f"{'__local ' * local}{TYPE_NAMES[memory.element]} {declarator}{aligned};")
                if local and quirks(self.support.device).forwards_stores_over_barriers:
                    # PoCL assumes that a barrier leaves an array unchanged, unless its address is stored.
                    self.line(f"__local void *volatile {self.names.new('', 'kept')} = {self.places[memory]};")
        for variable in used.variables:
            self.doubles |= variable.type.element is Type.F64
            name = self.places[variable] = self.names.new(variable.name, "v")
            self.line(f"{TYPE_NAMES[variable.type]} {name} = {literal(Constant(variable.type, 0)).text};")
        self.survey(body)
        self.body(body, ((nodes.Return, None),))
        if self.doubles:
            self.support.extensions.add("cl_khr_fp64")
        listed = ", ".join(self.parameters) or "void"
        if len(heading) + len(listed) > _WIDEST_HEADING:
            listed = "\n    " + ",\n    ".join(self.parameters or ["void"])
        return "\n".join([f"{heading}({listed})", "{", *self.lines, "}"])
