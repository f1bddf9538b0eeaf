"""Write the statements of a function as blocks of instructions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from cl_compiler._back.spirv import spec
from cl_compiler._back.spirv.arithmetic import Arithmetic
from cl_compiler._back.spirv.module import Module
from cl_compiler._back.spirv.spec import BuiltIn, Capability, Opcode, Scope, Semantics, Storage
from cl_compiler._ir import nodes, walk
from cl_compiler._ir.operations import AtomicOp, QueryOp, SubGroupOp
from cl_compiler._ir.types import Constant, Label, Memory, Operand, Parameter, Space, Type, Variable
from cl_core import Device

Callees = dict[nodes.Function, tuple[int, int, list[Memory | Parameter]]]
"""Each function's id, result type and hidden arguments."""

STORAGE = {
    Space.GLOBAL: Storage.CROSS_WORKGROUP,
    Space.LOCAL: Storage.WORKGROUP,
    Space.PRIVATE: Storage.FUNCTION,
}
_QUERIES = {
    QueryOp.GLOBAL_ID: BuiltIn.GLOBAL_INVOCATION_ID,
    QueryOp.LOCAL_ID: BuiltIn.LOCAL_INVOCATION_ID,
    QueryOp.GROUP_ID: BuiltIn.WORKGROUP_ID,
    QueryOp.LOCAL_SIZE: BuiltIn.WORKGROUP_SIZE,
    QueryOp.NUM_GROUPS: BuiltIn.NUM_WORKGROUPS,
}
_SUB_GROUP_QUERIES = {
    SubGroupOp.SIZE: BuiltIn.SUBGROUP_MAX_SIZE,
    SubGroupOp.MEMBERS: BuiltIn.SUBGROUP_SIZE,
    SubGroupOp.ID: BuiltIn.SUBGROUP_ID,
    SubGroupOp.COUNT: BuiltIn.NUM_SUBGROUPS,
    SubGroupOp.LANE: BuiltIn.SUBGROUP_LOCAL_INVOCATION_ID,
}
_ATOMICS = {
    AtomicOp.ADD: Opcode.ATOMIC_I_ADD,
    AtomicOp.SUB: Opcode.ATOMIC_I_SUB,
    AtomicOp.MIN: Opcode.ATOMIC_U_MIN,
    AtomicOp.MAX: Opcode.ATOMIC_U_MAX,
    AtomicOp.AND: Opcode.ATOMIC_AND,
    AtomicOp.OR: Opcode.ATOMIC_OR,
    AtomicOp.XOR: Opcode.ATOMIC_XOR,
    AtomicOp.EXCHANGE: Opcode.ATOMIC_EXCHANGE,
    AtomicOp.COMPARE_EXCHANGE: Opcode.ATOMIC_COMPARE_EXCHANGE,
}
_SIGNED_ATOMICS = {**_ATOMICS, AtomicOp.MIN: Opcode.ATOMIC_S_MIN, AtomicOp.MAX: Opcode.ATOMIC_S_MAX}
_FENCES = Semantics.WORKGROUP_MEMORY | Semantics.CROSS_WORKGROUP_MEMORY


class Statements(Arithmetic):
    """Writes one function's body. A kernel's control flow needs no merge instructions."""

    def __init__(self, module: Module, kernel: nodes.KernelIR, device: Device, callees: Callees) -> None:
        super().__init__(module, kernel, device)
        self.callees = callees
        self.pointers: dict[Variable | Memory, int] = {}
        self.outputs: list[int] = []
        """The pointers through which several results are returned."""
        self.exits: dict[Label, int] = {}
        self.continuations: dict[Label, int] = {}

    def word(self, number: int) -> int:
        """A 32-bit constant, as scopes and semantics are given."""
        return self.module.constant(Type.U32, number)

    def body(self, body: nodes.Body, *end: int) -> None:
        """Write statements, and then the instruction `end` unless the last of them jumps."""
        for statement in body:
            _WRITERS[type(statement)](self, statement)
        if not body or type(body[-1]) not in walk.JUMPS:
            self.do(*end)

    def query(self, step: nodes.Query) -> None:
        type = self.module.vector(Type.U64, 3)
        vector = self.make(Opcode.LOAD, type, self.module.input(_QUERIES[step.op], type))
        self.ids[step.result] = self.make(Opcode.COMPOSITE_EXTRACT, self.types[Type.I64], vector, step.axis)

    def read(self, step: nodes.Read) -> None:
        pointer = self.pointers[step.variable]
        self.ids[step.result] = self.make(Opcode.LOAD, self.types[step.result.type], pointer)

    def assign(self, step: nodes.Assign) -> None:
        self.do(Opcode.STORE, self.pointers[step.variable], self.id(step.value))

    def address(self, memory: Memory, index: Operand, pointee: int) -> int:
        """A pointer of some type into a memory."""
        storage, element = STORAGE[memory.space], self.types[memory.element]
        pointer_type = self.module.pointer(storage, element)
        # Intel's vectoriser can crash if a private array is indexed through a pointer to its start.
        private = memory.space is Space.PRIVATE
        chain = Opcode.IN_BOUNDS_ACCESS_CHAIN if private else Opcode.IN_BOUNDS_PTR_ACCESS_CHAIN
        pointer = self.make(chain, pointer_type, self.pointers[memory], self.id(index))
        if pointee == element:
            return pointer
        return self.make(Opcode.BITCAST, self.module.pointer(storage, pointee), pointer)

    def load(self, step: nodes.Load) -> None:
        type, count = step.results[0].type, len(step.results)
        whole = self.module.vector(type, count)
        if count == 1 or step.aligned:
            pointer = self.address(step.memory, step.index, whole)
            access = spec.ACCESS_ALIGNED | spec.ACCESS_VOLATILE * step.volatile
            loaded = self.make(Opcode.LOAD, whole, pointer, access, type.size * count)
        else:
            pointer = self.address(step.memory, step.index, self.types[type])
            loaded = self.library("vloadn", whole, self.module.constant(Type.U64, 0), pointer, count)
        for lane, result in enumerate(step.results):
            self.ids[result] = (
                loaded if count == 1 else self.make(Opcode.COMPOSITE_EXTRACT, self.types[type], loaded, lane)
            )

    def store(self, step: nodes.Store) -> None:
        type, count = step.values[0].type, len(step.values)
        whole = self.module.vector(type, count)
        values = [self.id(value) for value in step.values]
        value = values[0] if count == 1 else self.make(Opcode.COMPOSITE_CONSTRUCT, whole, *values)
        if count == 1 or step.aligned:
            pointer = self.address(step.memory, step.index, whole)
            self.do(Opcode.STORE, pointer, value, spec.ACCESS_ALIGNED, type.size * count)
        else:
            pointer = self.address(step.memory, step.index, self.types[type])
            zero = self.module.constant(Type.U64, 0)
            self.library("vstoren", self.module.type(Opcode.TYPE_VOID), value, zero, pointer)

    def atomic(self, step: nodes.Atomic) -> None:
        type = step.result.type
        if type.bits == 64:
            self.module.capabilities.add(Capability.INT64_ATOMICS)
        pointer = self.address(step.memory, step.index, self.types[type])
        # Even where a device does not list this scope: a narrower one would not be atomic among groups.
        scope = self.word(Scope.DEVICE if step.memory.space is Space.GLOBAL else Scope.WORKGROUP)
        # Compare-and-exchange has two semantics, and takes the new value before the expected one.
        semantics = [self.word(Semantics.RELAXED)] * len(step.operands)
        operands = [self.id(operand) for operand in reversed(step.operands)]
        opcode = (_SIGNED_ATOMICS if type.is_signed else _ATOMICS)[step.op]
        if step.only_reads:
            opcode, operands = Opcode.ATOMIC_LOAD, []
        self.ids[step.result] = self.make(opcode, self.types[type], pointer, scope, *semantics, *operands)

    def barrier(self, step: nodes.Statement, scope: int = Scope.WORKGROUP) -> None:
        strictest = "seq_cst_fences" in self.device.features
        order = Semantics.SEQUENTIALLY_CONSISTENT if strictest else Semantics.ACQUIRE_RELEASE
        self.do(Opcode.CONTROL_BARRIER, self.word(scope), self.word(scope), self.word(order | _FENCES))

    def sub_group(self, step: nodes.SubGroup) -> None:
        if step.result is None:
            self.barrier(step, Scope.SUBGROUP)
            return
        module, type = self.module, self.types[step.result.type]
        operands = [self.id(operand) for operand in step.operands]
        if step.op in _SUB_GROUP_QUERIES:
            result = self.make(Opcode.LOAD, type, module.input(_SUB_GROUP_QUERIES[step.op], type))
        elif isinstance(step.operands[0], Constant):
            result = operands[0]  # A shuffle or vote of one constant.
        elif step.op is not SubGroupOp.SHUFFLE:
            module.capabilities.add(Capability.GROUPS)
            opcode = Opcode.GROUP_ALL if step.op is SubGroupOp.ALL else Opcode.GROUP_ANY
            result = self.make(opcode, type, self.word(Scope.SUBGROUP), *operands)
        elif "cl_intel_subgroups" in self.device.extensions:
            module.capabilities.add(Capability.SUBGROUP_SHUFFLE_INTEL)
            module.extensions.add("SPV_INTEL_subgroups")
            result = self.make(Opcode.SUBGROUP_SHUFFLE_INTEL, type, *operands)
        else:
            module.capabilities.add(Capability.GROUP_NON_UNIFORM_SHUFFLE)
            module.minor_version = 3
            result = self.make(Opcode.GROUP_NON_UNIFORM_SHUFFLE, type, self.word(Scope.SUBGROUP), *operands)
        self.ids[step.result] = result

    def branch(self, step: nodes.If) -> None:
        new_id = self.module.new_id
        after, then = new_id(), new_id()
        otherwise = new_id() if step.otherwise else after
        self.do(Opcode.BRANCH_CONDITIONAL, self.id(step.condition), then, otherwise)
        self.begin(then)
        self.body(step.then, Opcode.BRANCH, after)
        if step.otherwise:
            self.begin(otherwise)
            self.body(step.otherwise, Opcode.BRANCH, after)
        self.begin(after)

    def loop(self, step: nodes.Loop) -> None:
        top = self.continuations[step.label] = self.module.new_id()
        after = self.exits[step.label] = self.module.new_id()
        self.do(Opcode.BRANCH, top)
        self.begin(top)
        self.body(step.body, Opcode.BRANCH, top)
        self.begin(after)

    def counted(self, step: nodes.For) -> None:
        before, top, first, advance, after, following = self.block, *(self.module.new_id() for _ in range(5))
        self.continuations[step.label], self.exits[step.label] = advance, after
        type, boolean = self.types[step.counter.type], self.types[Type.BOOL]
        start, stop, stride = self.id(step.start), self.id(step.stop), self.id(step.step)
        self.do(Opcode.BRANCH, top)
        self.begin(top)
        counter = self.ids[step.counter] = self.make(Opcode.PHI, type, start, before, following, advance)

        def less(left: int, right: int) -> int:
            return self.make(Opcode.S_LESS_THAN, boolean, left, right)

        if step.direction:
            more = less(counter, stop) if step.direction > 0 else less(stop, counter)
        else:
            upward = less(self.module.constant(step.counter.type, 0), stride)
            more = self.make(Opcode.SELECT, boolean, upward, less(counter, stop), less(stop, counter))
        self.do(Opcode.BRANCH_CONDITIONAL, more, first, after)
        self.begin(first)
        self.body(step.body, Opcode.BRANCH, advance)
        self.begin(advance)
        self.do(Opcode.I_ADD, type, following, counter, stride)
        self.no_wrap(following)
        self.do(Opcode.BRANCH, top)
        self.begin(after)

    def inline(self, step: nodes.Block) -> None:
        after = self.exits[step.label] = self.module.new_id()
        self.body(step.body, Opcode.BRANCH, after)
        self.begin(after)

    def call(self, step: nodes.Call) -> None:
        """Write a Call. One result is returned, and several come through pointers."""
        function, type, hidden = self.callees[step.function]
        arguments = [self.id(argument) for argument in step.arguments]
        arguments += [self.pointers[item] if isinstance(item, Memory) else self.ids[item] for item in hidden]
        if len(step.results) == 1:
            self.ids[step.results[0]] = self.make(Opcode.FUNCTION_CALL, type, function, *arguments)
            return
        outputs = [
            self.module.variable(self.head, Storage.FUNCTION, self.types[r.type]) for r in step.results
        ]
        self.make(Opcode.FUNCTION_CALL, type, function, *arguments, *outputs)
        for result, output in zip(step.results, outputs, strict=True):
            self.ids[result] = self.make(Opcode.LOAD, self.types[result.type], output)

    def leave(self, step: nodes.Return) -> None:
        if len(step.values) == 1:
            self.do(Opcode.RETURN_VALUE, self.id(step.values[0]))
            return
        for output, value in zip(self.outputs, step.values, strict=True):
            self.do(Opcode.STORE, output, self.id(value))
        self.do(Opcode.RETURN)


_WRITERS: dict[type[nodes.Statement], Callable[[Statements, Any], None]] = {
    nodes.Compute: Statements.compute,
    nodes.Query: Statements.query,
    nodes.Read: Statements.read,
    nodes.Assign: Statements.assign,
    nodes.Load: Statements.load,
    nodes.Store: Statements.store,
    nodes.Atomic: Statements.atomic,
    nodes.Barrier: Statements.barrier,
    nodes.SubGroup: Statements.sub_group,
    nodes.If: Statements.branch,
    nodes.Loop: Statements.loop,
    nodes.For: Statements.counted,
    nodes.Block: Statements.inline,
    nodes.Break: lambda writer, step: writer.do(Opcode.BRANCH, writer.exits[step.label]),
    nodes.Continue: lambda writer, step: writer.do(Opcode.BRANCH, writer.continuations[step.label]),
    nodes.Call: Statements.call,
    nodes.Return: Statements.leave,
}
