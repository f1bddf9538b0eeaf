"""Write pure operations as instructions."""

from __future__ import annotations

from cl_compiler._back.spirv import spec
from cl_compiler._back.spirv.module import Module, Words
from cl_compiler._back.spirv.spec import OPENCL_STD, Capability, Decoration, Opcode, Storage
from cl_compiler._ir import nodes
from cl_compiler._ir.operations import ACROSS_LANES, Builtin, Op
from cl_compiler._ir.types import Constant, Operand, Type, Value
from cl_core import Device
from cl_core.extend import quirks

# For each operation, its instruction by the kinds of type ("b", "i", "u", "f") of its first operand.
_INSTRUCTIONS: dict[Op | Builtin, dict[str, int]] = {
    Op.ADD: {"iu": Opcode.I_ADD, "f": Opcode.F_ADD},
    Op.SUB: {"iu": Opcode.I_SUB, "f": Opcode.F_SUB},
    Op.MUL: {"iu": Opcode.I_MUL, "f": Opcode.F_MUL},
    Op.NEG: {"iu": Opcode.S_NEGATE, "f": Opcode.F_NEGATE},
    Op.DIV: {"i": Opcode.S_DIV, "u": Opcode.U_DIV, "f": Opcode.F_DIV},
    Op.REM: {"i": Opcode.S_REM, "u": Opcode.U_MOD},
    Op.AND: {"iu": Opcode.BITWISE_AND, "b": Opcode.LOGICAL_AND},
    Op.OR: {"iu": Opcode.BITWISE_OR, "b": Opcode.LOGICAL_OR},
    Op.XOR: {"iu": Opcode.BITWISE_XOR, "b": Opcode.LOGICAL_NOT_EQUAL},
    Op.NOT: {"iu": Opcode.NOT, "b": Opcode.LOGICAL_NOT},
    Op.SHL: {"iu": Opcode.SHIFT_LEFT_LOGICAL},
    Op.SHR: {"i": Opcode.SHIFT_RIGHT_ARITHMETIC, "u": Opcode.SHIFT_RIGHT_LOGICAL},
    Op.EQ: {"iu": Opcode.I_EQUAL, "f": Opcode.F_ORD_EQUAL, "b": Opcode.LOGICAL_EQUAL},
    Op.NE: {"iu": Opcode.I_NOT_EQUAL, "f": Opcode.F_UNORD_NOT_EQUAL, "b": Opcode.LOGICAL_NOT_EQUAL},
    Op.LT: {"i": Opcode.S_LESS_THAN, "u": Opcode.U_LESS_THAN, "f": Opcode.F_ORD_LESS_THAN},
    Op.LE: {"i": Opcode.S_LESS_THAN_EQUAL, "u": Opcode.U_LESS_THAN_EQUAL, "f": Opcode.F_ORD_LESS_THAN_EQUAL},
    Op.SELECT: {"b": Opcode.SELECT},
}
_OPCODES = {
    (op, kind): opcode for op, row in _INSTRUCTIONS.items() for kinds, opcode in row.items() for kind in kinds
}
_MAY_PROMISE_NO_WRAP = frozenset({Opcode.I_ADD, Opcode.I_SUB, Opcode.I_MUL, Opcode.S_NEGATE})
_MAY_RELAX = frozenset({Opcode.F_ADD, Opcode.F_SUB, Opcode.F_MUL, Opcode.F_DIV})


class Arithmetic:
    """The instructions of one function so far, and the id of each value."""

    def __init__(self, module: Module, kernel: nodes.KernelIR, device: Device) -> None:
        self.module = module
        self.kernel = kernel
        self.device = device
        self.types = module.scalars
        self.head: Words = []
        """The function's variables, which must come first."""
        self.code: Words = []
        self.ids: dict[Value, int] = {}
        self.block = 0
        self.products: dict[int, list[int]] = {}
        """The factors of each float product, if `fuses`."""
        driver = quirks(device).driver
        # Intel's CPU runtime contracts if allowed to, and runs a divergent loop with `fma` at half speed.
        self.allows_contraction = kernel.contract and driver == "intel-cpu"
        # Where the hardware has no `fma`, its emulation is far slower than a product and a sum.
        self.fuses = kernel.contract and driver != "intel-cpu" and "fma" in device.features
        # The module declares an extension for this, which these two drivers take without listing it.
        self.promises = "cl_khr_spirv_no_integer_wrap_decoration" in device.extensions or (
            driver in ("intel-cpu", "pocl") and (device.spirv_version or (1, 0)) >= (1, 4)
        )

    def id(self, operand: Operand) -> int:
        if isinstance(operand, Constant):
            return self.module.constant(operand.type, operand.value)
        return self.ids[operand]

    def do(self, opcode: int, *operands: int) -> None:
        """Write an instruction that has no result."""
        self.code += (len(operands) + 1 << 16 | opcode, *operands)

    def make(self, opcode: int, type: int, *operands: int) -> int:
        """Write an instruction, and give its result."""
        result = self.module.new_id()
        self.code += (len(operands) + 3 << 16 | opcode, type, result, *operands)
        return result

    def begin(self, block: int) -> None:
        self.block = block
        self.do(Opcode.LABEL, block)

    def library(self, name: str, type: int, *operands: int) -> int:
        return self.make(Opcode.EXT_INST, type, self.module.library, OPENCL_STD[name], *operands)

    def no_wrap(self, result: int) -> None:
        """Promise that signed arithmetic does not overflow, where the device understands that."""
        if self.promises:
            self.module.extensions.add("SPV_KHR_no_integer_wrap_decoration")
            self.module.decorate(result, Decoration.NO_SIGNED_WRAP)

    def compute(self, step: nodes.Compute) -> None:
        type, source = step.result.type, step.operands[0].type
        if step.op in ACROSS_LANES:
            self.ids[step.result] = self.across_lanes(step)
            return
        operands = [self.id(operand) for operand in step.operands]
        opcode = _OPCODES.get((step.op, source.kind))
        if opcode is None:
            result = self.indirect(step.op, type, source, operands)
        elif opcode in _MAY_RELAX:
            result = self.float_arithmetic(opcode, self.types[type], operands)
        else:
            result = self.make(opcode, self.types[type], *operands)
            if step.exact and type.is_signed and opcode in _MAY_PROMISE_NO_WRAP:
                self.no_wrap(result)
        self.ids[step.result] = result

    def across_lanes(self, step: nodes.Compute) -> int:
        type, first = step.result.type, step.operands[0]
        if step.op is Op.ANY:
            return self.any_lane(self.id(first), first.type.lanes)
        if step.op is not Op.PACK:
            opcode = Opcode.COMPOSITE_EXTRACT if step.op is Op.LANE else Opcode.VECTOR_SHUFFLE
            sources = map(self.id, step.operands[: -type.lanes])
            return self.make(opcode, self.types[type], *sources, *step.chosen_lanes)
        lanes = tuple(map(self.id, step.operands)) * (type.lanes // len(step.operands))
        if all(isinstance(each, Constant) for each in step.operands):
            return self.module.composite(type, lanes)
        return self.make(Opcode.COMPOSITE_CONSTRUCT, self.types[type], *lanes)

    def any_lane(self, mask: int, lanes: int) -> int:
        """Test a mask's bytes as whole words. Drivers make one instruction of that, and many of `any`."""
        types, constant = self.types, self.module.constant
        small, word = Type.U8.times(lanes), Type[f"U{min(8 * lanes, 64)}"]
        flags = self.make(Opcode.SELECT, types[small], mask, constant(small, 255), constant(small, 0))
        bits = self.make(Opcode.BITCAST, types[word.times(8 * lanes // word.bits)], flags)
        if lanes == 16:
            halves = [self.make(Opcode.COMPOSITE_EXTRACT, types[word], bits, half) for half in range(2)]
            bits = self.make(Opcode.BITWISE_OR, types[word], *halves)
        return self.make(Opcode.I_NOT_EQUAL, types[Type.BOOL], bits, constant(word, 0))

    def float_arithmetic(self, opcode: int, type: int, operands: list[int]) -> int:
        """Write float arithmetic, and contract it, since PoCL fuses nothing in SPIR-V, not even `mad`."""
        if self.products and (opcode == Opcode.F_ADD or opcode == Opcode.F_SUB):
            left, right = operands
            subtract = opcode == Opcode.F_SUB
            if left in self.products:
                addend = self.make(Opcode.F_NEGATE, type, right) if subtract else right
                return self.library("fma", type, *self.products[left], addend)
            if right in self.products:
                first, second = self.products[right]
                first = self.make(Opcode.F_NEGATE, type, first) if subtract else first
                return self.library("fma", type, first, second, left)
        result = self.make(opcode, type, *operands)
        if self.kernel.fast_math:
            self.module.decorate(result, Decoration.FP_FAST_MATH_MODE, spec.MATH_FAST)
        elif self.allows_contraction:
            self.module.capabilities.add(Capability.FP_FAST_MATH_MODE_INTEL)
            self.module.extensions.add("SPV_INTEL_fp_fast_math_mode")
            self.module.decorate(result, Decoration.FP_FAST_MATH_MODE, spec.MATH_CONTRACT_INTEL)
        if self.fuses and opcode == Opcode.F_MUL:
            self.products[result] = operands
        return result

    def indirect(self, op: Op | Builtin, type: Type, source: Type, operands: list[int]) -> int:
        """Write an operation that is not simply one instruction of the core."""
        result_type = self.types[type]
        if op is Op.CONVERT or op is Op.BITCAST:
            if result_type == self.types[source]:
                return operands[0]
            if op is Op.BITCAST:
                return self.make(Opcode.BITCAST, result_type, operands[0])
            return self.convert(operands[0], source, type)
        if op is Op.PACK_HALF or op is Op.UNPACK_HALF:
            return self.half_conversion(operands[0], type)
        if op is Op.MIN or op is Op.MAX:
            # Intel's CPU runtime treats the library's min and max as varying, which turns loads into gathers.
            less = self.make(_OPCODES[Op.LT, type.kind], self.types[Type.BOOL.times(type.lanes)], *operands)
            return self.make(Opcode.SELECT, result_type, less, *operands[:: 1 if op is Op.MIN else -1])
        prefix = ("s_" if type.is_signed else "u_") if op is Builtin.MUL_HI else ""
        return self.library(prefix + op.value, result_type, *operands)

    def saturate(self, operand: int, source: Type, type: Type) -> int:
        """Convert a float to an integer. Intel's own saturation is four times slower, and wrong for NaN.

        Its conversion to 64 bits can also be four times slower, so a number that fits goes through 32.
        A signed type's lowest value takes the rare path, so that the usual one needs a single comparison.
        """
        boolean, result_type, constant = self.types[Type.BOOL], self.types[type], self.module.constant
        zero, after = constant(source, 0), self.module.new_id()
        incoming: list[int] = []
        for way in (Type.I32, type) if type is Type.I64 else (type,):
            size = self.library("fabs", self.types[source], operand) if way.is_signed else operand
            inside = self.make(Opcode.F_ORD_LESS_THAN, boolean, size, constant(source, way.highest + 1))
            if not way.is_signed:
                from_zero = self.make(Opcode.F_ORD_LESS_THAN_EQUAL, boolean, zero, operand)
                inside = self.make(Opcode.LOGICAL_AND, boolean, from_zero, inside)
            usual, rare = self.module.new_id(), self.module.new_id()
            self.do(Opcode.BRANCH_CONDITIONAL, inside, usual, rare)
            self.begin(usual)
            opcode = Opcode.CONVERT_F_TO_S if type.is_signed else Opcode.CONVERT_F_TO_U
            plain = self.make(opcode, self.types[way], operand)
            incoming += plain if way is type else self.convert(plain, way, type), usual
            self.do(Opcode.BRANCH, after)
            self.begin(rare)
        extreme = constant(type, 0)
        for smaller, larger, end in ((operand, zero, type.lowest), (zero, operand, type.highest)):
            beyond = self.make(Opcode.F_ORD_LESS_THAN, boolean, smaller, larger)
            extreme = self.make(Opcode.SELECT, result_type, beyond, constant(type, end), extreme)
        self.do(Opcode.BRANCH, after)
        self.begin(after)
        return self.make(Opcode.PHI, result_type, *incoming, extreme, rare)

    def convert(self, operand: int, source: Type, type: Type) -> int:
        """Convert between types that differ in SPIR-V."""
        result_type = self.types[type]
        if source.element is Type.BOOL:
            one, zero = self.module.constant(type, 1), self.module.constant(type, 0)
            return self.make(Opcode.SELECT, result_type, operand, one, zero)
        if source.is_float and type.is_integer:
            if type.lanes == 1:
                return self.saturate(operand, source, type)
            opcode = Opcode.CONVERT_F_TO_S if type.is_signed else Opcode.CONVERT_F_TO_U
            return self.make(opcode, result_type, operand)
        if source.is_float:
            return self.make(Opcode.F_CONVERT, result_type, operand)
        if type.is_float:
            opcode = Opcode.CONVERT_S_TO_F if source.is_signed else Opcode.CONVERT_U_TO_F
            return self.make(opcode, result_type, operand)
        return self.make(Opcode.S_CONVERT if source.is_signed else Opcode.U_CONVERT, result_type, operand)

    def half_conversion(self, operand: int, type: Type) -> int:
        """Convert to or from the bits of a float16 by way of memory, which needs no fp16."""
        module = self.module
        module.capabilities.add(Capability.FLOAT16_BUFFER)
        bits = module.variable(self.head, Storage.FUNCTION, self.types[Type.U16])
        pointer_type = module.pointer(Storage.FUNCTION, module.type(Opcode.TYPE_FLOAT, 16))
        place = module.constant(Type.U64, 0), self.make(Opcode.BITCAST, pointer_type, bits)
        if type.is_float:
            self.do(Opcode.STORE, bits, operand)
            return self.library("vload_half", self.types[type], *place)
        self.library(
            "vstore_half_r", module.type(Opcode.TYPE_VOID), operand, *place, spec.ROUND_TO_NEAREST_EVEN
        )
        return self.make(Opcode.LOAD, self.types[type], bits)
