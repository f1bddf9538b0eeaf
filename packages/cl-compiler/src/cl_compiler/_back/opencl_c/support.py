"""The definitions that a kernel's C needs: pragmas, types that may alias, small helpers and inline PTX."""

from __future__ import annotations

from cl_compiler._back.opencl_c.expressions import TYPE_NAMES, Expression, call, cast, literal
from cl_compiler._ir import nodes
from cl_compiler._ir.operations import AtomicOp, Builtin, Op, SubGroupOp
from cl_compiler._ir.types import Constant, Memory, Space, Type
from cl_core import Device

_ATOMIC_NAMES = {AtomicOp.EXCHANGE: "xchg", AtomicOp.COMPARE_EXCHANGE: "cmpxchg"}
_BASE_ATOMICS = frozenset({AtomicOp.ADD, AtomicOp.SUB, *_ATOMIC_NAMES})
FENCES = "CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE"

_SUB_GROUP_FUNCTIONS = {
    SubGroupOp.SIZE: "get_max_sub_group_size",
    SubGroupOp.MEMBERS: "get_sub_group_size",
    SubGroupOp.ID: "get_sub_group_id",
    SubGroupOp.COUNT: "get_num_sub_groups",
    SubGroupOp.LANE: "get_sub_group_local_id",
    SubGroupOp.BARRIER: "sub_group_barrier",
    SubGroupOp.SHUFFLE: "sub_group_shuffle",
    SubGroupOp.ALL: "sub_group_all",
    SubGroupOp.ANY: "sub_group_any",
}

# NVIDIA's driver has no sub-group functions. A warp is 32 consecutive items, and its instructions wait for
# those of the mask that have not left the kernel.
_ITEM = (
    "(uint)((get_local_id(2) * get_local_size(1) + get_local_id(1)) * get_local_size(0) + get_local_id(0))"
)
_ITEMS = "(uint)(get_local_size(0) * get_local_size(1) * get_local_size(2))"
_VOTE = """(uint holds)
{
    uint result;
    __asm__ volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.MODE.pred p, p, -1;"
                     "selp.u32 %0, 1, 0, p; }"
                     : "=r"(result) : "r"(holds));
    return result;
}"""
_WARP_FUNCTIONS = {
    SubGroupOp.SIZE: "(void) { return 32; }",
    SubGroupOp.MEMBERS: f"(void) {{ return min(32u, {_ITEMS} - ({_ITEM} & ~31u)); }}",
    SubGroupOp.ID: f"(void) {{ return {_ITEM} / 32; }}",
    SubGroupOp.COUNT: f"(void) {{ return ({_ITEMS} + 31) / 32; }}",
    SubGroupOp.LANE: f"(void) {{ return {_ITEM} % 32; }}",
    SubGroupOp.BARRIER: '(uint fences) { __asm__ volatile("bar.warp.sync -1;" ::: "memory"); return 0; }',
    SubGroupOp.SHUFFLE: """(uint value, uint lane)
{
    __asm__ volatile("shfl.sync.idx.b32 %0, %0, %1, 31, -1;" : "+r"(value) : "r"(lane));
    return value;
}""",
    SubGroupOp.ALL: _VOTE.replace("MODE", "all"),
    SubGroupOp.ANY: _VOTE.replace("MODE", "any"),
}
_FLOAT_ADD = """static inline {type} {name}(volatile __{space} {type} *address, {type} value)
{{
    {type} old;
    __asm__ volatile("atom.{ptx_space}.add.f{bits} %0, [%1], %2;"
                     : "={register}"(old) : "l"((ulong)address), "{register}"(value) : "memory");
    return old;
}}"""
_ORDERED = {
    AtomicOp.RELEASE: """static inline long atomic_release(volatile __global long *address, long value)
{
    __asm__ volatile("red.release.gpu.global.add.u64 [%0], %1;"
                     :: "l"((ulong)address), "l"(value) : "memory");
    return 0;
}""",
    AtomicOp.ACQUIRE: """static inline long atomic_acquire(volatile __global long *address, long value)
{
    __asm__ volatile("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"((ulong)address) : "memory");
    return value;
}""",
}
_PACK_HALF = """static inline ushort half_from_{type}({type} value)
{{
    ushort bits;
    vstore_half_rte(value, 0, (__private half *)&bits);
    return bits;
}}"""
_UNPACK_HALF = (
    "static inline float half_to_float(ushort bits) { return vload_half(0, (__private half *)&bits); }"
)

_SATURATE = """static inline {type} convert_{source}_to_{type}({source} value)
{{
    return convert_{type}_sat(value == value ? value : 0);
}}"""
# The saturation of Intel's CPU runtime is four times slower than this, and wrong for NaN.
_SATURATE_BY_HAND = """static inline {type} convert_{source}_to_{type}({source} value)
{{{shortcut}
    if (value >= {lowest}.0f && value < {limit}.0f) return ({type})value;
    return value > 0 ? {highest} : value < 0 ? {least} : 0;
}}"""
# Its conversion to 64 bits can also be four times slower than that to 32.
_BY_WAY_OF_INT = "\n    if (fabs(value) < 2147483648.0f) return (int)value;"

# NVIDIA's assembler takes the 16-bit negation and absolute value of -32768 for 32768, and its compiler
# makes those instructions of any arithmetic that amounts to them.
_MAY_NEGATE = frozenset({Op.NEG, Op.SUB, Op.ADD, Op.MUL, Op.NOT, Op.XOR})
_OPAQUE = 'static inline int convert_opaque(int value) { __asm__("" : "+r"(value)); return value; }'


class Support:
    """Writes what depends on the device, and collects the definitions that this needs."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.ptx = "ptx" in device.features
        self.extensions: set[str] = set()
        self.definitions: dict[str, None] = {}
        self.overlapping: frozenset[Memory] = frozenset()
        """The buffers that could be views of one array under different types."""

    def preamble(self) -> list[str]:
        """The lines that must precede the functions."""
        pragmas = [f"#pragma OPENCL EXTENSION {name} : enable" for name in sorted(self.extensions)]
        return [*pragmas, *self.definitions]

    def aliasing(self, type_name: str) -> str:
        """A type that may read or write what was stored as another, which C's own types may not."""
        self.definitions[f"typedef {type_name} __attribute__((may_alias)) any_{type_name};"] = None
        return f"any_{type_name}"

    def unaligned(self, type: Type) -> str:
        """The same for a vector that is aligned for one lane only."""
        name, attributes = TYPE_NAMES[type], f"may_alias, aligned({type.size})"
        self.definitions[f"typedef {name} __attribute__(({attributes})) any_unaligned_{name};"] = None
        return f"any_unaligned_{name}"

    def element(self, memory: Memory) -> str:
        """The type that a memory is declared with."""
        name = TYPE_NAMES[memory.element]
        return self.aliasing(name) if memory in self.overlapping else name

    def conversion(self, op: Op | Builtin, source: Type, type: Type) -> None:
        """Define the function that a conversion calls, if it calls one."""
        if op is Op.PACK_HALF:
            self.definitions[_PACK_HALF.format(type=TYPE_NAMES[source])] = None
        elif op is Op.UNPACK_HALF:
            self.definitions[_UNPACK_HALF] = None
        elif op is Op.CONVERT and source.is_float and type.is_integer:
            least, highest = (literal(Constant(type, end)).text for end in (type.lowest, type.highest))
            definition = (_SATURATE if self.ptx else _SATURATE_BY_HAND).format(
                source=TYPE_NAMES[source],
                type=TYPE_NAMES[type],
                lowest=type.lowest,
                limit=type.highest + 1,
                least=least,
                highest=highest,
                shortcut=_BY_WAY_OF_INT * (type is Type.I64),
            )
            self.definitions[definition] = None

    def widened(self, step: nodes.Compute, operands: list[Expression]) -> list[Expression]:
        """The operands of a Compute. NVIDIA's driver can misjudge whether a 16-bit maximum is zero."""
        if not (self.ptx and step.op in (Op.MIN, Op.MAX) and step.result.type.bits < 32):
            return operands
        self.definitions[_OPAQUE] = None
        return [call("convert_opaque", cast("int", operand)) for operand in operands]

    def wrapped(self, step: nodes.Compute, expression: Expression) -> Expression:
        """The result of a Compute, in a form in which the driver cannot forget that 16 bits wrap."""
        type, source = step.result.type, step.operands[0].type
        narrows = step.op is Op.CONVERT and source.is_integer and source.bits > 16
        may_negate = type.bits == 16 and (narrows or step.op in _MAY_NEGATE)
        if not (self.ptx and (may_negate or (step.op in (Op.MIN, Op.MAX) and type.bits < 32))):
            return expression
        self.definitions[_OPAQUE] = None
        name = TYPE_NAMES[type]
        # Without its cast, the operation is one of 32 bits.
        wide = Expression(expression.text.removeprefix(f"({name})"))
        return cast(name, call("convert_opaque", cast("int", wide)))

    def atomic(self, op: AtomicOp, type: Type, space: Space) -> str:
        if op in _ORDERED:
            self.definitions[_ORDERED[op]] = None
            return f"atomic_{op.value}"
        if type.is_float:
            name = f"atomic_add_{space.value}_{TYPE_NAMES[type]}"
            definition = _FLOAT_ADD.format(
                name=name,
                type=TYPE_NAMES[type],
                space=space.value,
                ptx_space="global" if space is Space.GLOBAL else "shared",
                bits=type.bits,
                register="f" if type is Type.F32 else "d",
            )
            self.definitions[definition] = None
            return name
        if type.bits == 64:
            self.extensions.add(f"cl_khr_int64_{'base' if op in _BASE_ATOMICS else 'extended'}_atomics")
        return f"{'atom' if type.bits == 64 else 'atomic'}_{_ATOMIC_NAMES.get(op, op.value)}"

    def sub_group(self, op: SubGroupOp) -> str:
        if self.ptx:
            name = f"sub_group_ptx_{op.value}"
            self.definitions[f"static inline uint {name}{_WARP_FUNCTIONS[op]}"] = None
            return name
        if "cl_intel_subgroups" in self.device.extensions:
            self.extensions.add("cl_intel_subgroups")
            return "intel_" * (op is SubGroupOp.SHUFFLE) + _SUB_GROUP_FUNCTIONS[op]
        self.extensions.add("cl_khr_subgroups")
        return _SUB_GROUP_FUNCTIONS[op]
