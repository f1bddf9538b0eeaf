"""The inline PTX for each instruction of GPUs that have tensor cores."""

from __future__ import annotations

from cl_compiler._ir import nodes
from cl_compiler._ir.operations import TensorOp
from cl_compiler._ir.types import Constant, Type
from cl_core import Device

_MULTIPLY = """static inline {sum}4 {name}(
    {cell} a0, {cell} a1, {cell} a2, {cell} a3, {cell} b0, {cell} b1, {sum} c0, {sum} c1, {sum} c2, {sum} c3)
{{
    __asm__ volatile("{instructions}"
                     : "+{s}"(c0), "+{s}"(c1), "+{s}"(c2), "+{s}"(c3)
                     : "{c}"(a0), "{c}"(a1), "{c}"(a2), "{c}"(a3), "{c}"(b0), "{c}"(b1));
    return ({sum}4)(c0, c1, c2, c3);
}}"""
_WHOLE = "mma.sync.aligned.SHAPE {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
# Before compute capability 9, the only shape for float64 is a quarter as large.
_BY_QUARTERS = " ".join(
    f"mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {sums}, {{%{left}}}, {{%{right}}}, {sums};"
    for sums, left, right in [("{%0, %1}", 4, 8), ("{%2, %3}", 5, 8), ("{%0, %1}", 6, 9), ("{%2, %3}", 7, 9)]
)
_LOAD = """static inline uint4 {name}(ulong address)
{{
    uint a, b, c, d;
    __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4{how}.shared.b16 {{%0, %1, %2, %3}}, [%4];"
                     : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "r"((uint)address) : "memory");
    return (uint4)(a, b, c, d);
}}"""
_COPY = """static inline void {name}(ulong to, ulong from, int size, int exists)
{{
    __asm__ volatile("{{ .reg .pred p; setp.eq.s32 p, %2, 0;"
                     "cp.async.{cache}.shared.global.L2::128B [%0], [%1], {size}, p; }}"
                     :: "r"((uint)to), "l"(from), "r"(exists) : "memory");
}}"""
_HIDE = """static inline {type} {name}({type} value)
{{
    __asm__ volatile("" : "+{register}"(value));
    return value;
}}"""
_PLAIN = 'static inline void {name}({parameter}) {{ __asm__ volatile("{instruction};" ::: "memory"); }}'


def function(step: nodes.Tensor, device: Device) -> tuple[str, str]:
    """The name and the definition of the function that a statement calls, with addresses as ulong."""
    name = f"tensor_{step.op.value}"
    if step.op is TensorOp.MULTIPLY:
        if step.results[0].type is Type.F32:
            types = {"sum": "float", "s": "f", "cell": "uint", "c": "r"}
            instructions = _WHOLE.replace("SHAPE", "m16n8k16.row.col.f32.f16.f16.f32")
        else:
            types = {"sum": "double", "s": "d", "cell": "double", "c": "d"}
            instructions = _WHOLE.replace("SHAPE", "m16n8k8.row.col.f64.f64.f64.f64")
            if (device.compute_capability or ()) < (9, 0):
                instructions = _BY_QUARTERS
        name += f"_{types['sum']}"
        return name, _MULTIPLY.format(name=name, instructions=instructions, **types)
    if step.op is TensorOp.HIDE:
        type, register = ("int", "r") if step.results[0].type is Type.I32 else ("long", "l")
        return f"{name}_{type}", _HIDE.format(name=f"{name}_{type}", type=type, register=register)
    if step.op is TensorOp.COMMIT:
        return name, _PLAIN.format(name=name, parameter="void", instruction="cp.async.commit_group")
    if step.op in (TensorOp.LOAD, TensorOp.LOAD_TRANSPOSED):
        return name, _LOAD.format(name=name, how=".trans" * (step.op is TensorOp.LOAD_TRANSPOSED))
    number = step.operands[len(step.memories)]
    assert isinstance(number, Constant)
    name += f"_{number.value}"
    if step.op is TensorOp.WAIT:
        instruction = f"cp.async.wait_group {number.value}"
        return name, _PLAIN.format(name=name, parameter="int count", instruction=instruction)
    # Only the widest copy can bypass the first cache.
    return name, _COPY.format(name=name, size=number.value, cache="cg" if number.value == 16 else "ca")
