"""Write a plan as a Python function that allocates, launches and loops on the host.

A variable that a kernel sets lives in a slot on the device, and the host waits for it only where its own
control flow, or the size of a launch or allocation, depends on it.
"""

from __future__ import annotations

import ast
import functools
import itertools
import operator
import types
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

import cl_core as cl
from cl_array._base.language import compiler
from cl_array._jit.back import launches, meeting, runtime, syntax
from cl_array._jit.back.kernels import Failure, takes_parameters
from cl_array._jit.back.runtime import STATUS, Failed, Slots
from cl_array._jit.back.scratch import scratch_sizes
from cl_array._jit.back.steps import LARGEST_CODE, Form, Host, Inline, Launch, Step, Team, code_size
from cl_array._jit.back.syntax import UNCHECKED, Writer, applied, assign, item, method, name, pack
from cl_array._jit.ir.arrays import AXES, View
from cl_array._jit.ir.expressions import (
    ONE,
    ZERO,
    Buffer,
    Checked,
    Const,
    Expr,
    Load,
    Var,
    negated,
    nodes,
    product,
    split,
    total,
)
from cl_array._jit.ir.kinds import INT
from cl_array._jit.ir.statements import (
    Allocate,
    Assign,
    Bind,
    Body,
    Break,
    Check,
    Continue,
    Effects,
    If,
    Loop,
    Product,
    Statement,
    Store,
    While,
    body_values,
    effects,
    has_loops,
    own_effects,
    walk,
)

_RUN = "run"
_GPU_ITEMS_PER_UNIT = 2048


@dataclass(frozen=True)
class Program:
    """A host program. It takes a Run and the inputs, and gives the results."""

    function: Callable[..., tuple[Any, ...]]
    failures: list[Failure]
    device: cl.Device
    rehearsal: Callable[..., tuple[Any, ...]] | None
    """The function without its launches, if those depend on nothing but the numbers among its inputs."""
    spare_runs: list[runtime.Run] = field(default_factory=list)
    """Those that have ended."""


def flattened(steps: Sequence[Step]) -> Iterator[Step]:
    """Every step, each before those nested in it."""
    for step in steps:
        yield step
        for body in step.bodies if isinstance(step, Host) else ():
            yield from flattened(body)


def _own(step: Step) -> Effects:
    """What a step does, without the steps nested in it."""
    if isinstance(step, Launch):
        return step.loop.effects
    return own_effects(step.statement) if isinstance(step, Host) else step.statement.effects


def _is_scalar(step: Step) -> bool:
    return isinstance(step, Inline) and not step.statement.effects.buffers and not has_loops([step.statement])


def _statement(step: Step) -> Statement:
    return step.loop if isinstance(step, Launch) else step.statement


def _variables_set(body: Body) -> set[Var]:
    """The variables that statements assign. Counters are not among them, as none outlives its loop."""
    return {each.variable for each in walk(body) if isinstance(each, Assign)}


def _sets_sizes(step: Step, sizes: Collection[Var]) -> bool:
    return isinstance(statement := _statement(step), Assign) and statement.variable in sizes


def _device_variables(steps: Sequence[Step]) -> set[Var]:
    found = _variables_set(
        [_statement(step) for step in steps if not isinstance(step, Host) and not _is_scalar(step)]
    )
    # The host must wait for a size in any case, so it may as well keep it and whatever follows from it.
    hosts = [step.statement for step in steps if isinstance(step, Host)]
    sizes = effects(each for each in hosts if isinstance(each, Allocate | Bind)).uses - found
    scalars = [_own(step) for step in steps if _is_scalar(step) and not _sets_sizes(step, sizes)]
    while (
        more := {
            v for each in scalars if not found.isdisjoint(each.uses | each.assigns) for v in each.assigns
        }
        - found
    ):
        found |= more
    return found


def _follows_unchecked(statements: list[Statement]) -> bool:
    """Whether an integer that an earlier kernel stored is used as an index with no check, as recipes may."""
    own, every, values = effects(statements), [*walk(statements)], [*nodes(body_values(statements))]
    indices = [index for each in every if isinstance(each, Store) for index in each.indices]
    indices += [index for each in values if isinstance(each, Load) for index in each.operands]
    conditions = [each.condition for each in every if isinstance(each, Check)]
    conditions += [each.operands[1] for each in values if isinstance(each, Checked)]
    followed = {buffer for index in indices for buffer in index.buffers if not buffer.is_input}
    return bool(followed - own.defines - {buffer for condition in conditions for buffer in condition.buffers})


def _temporaries(steps: Sequence[Step]) -> set[Buffer]:
    """The buffers that a host loop allocates, and that no handle takes into a later iteration."""
    hosts = [step for step in steps if isinstance(step, Host)]
    loops = [step for step in hosts if isinstance(step.statement, Loop | While)]
    bound = {
        view.buffer for step in hosts if isinstance(step.statement, Bind) for view in step.statement.views
    }
    return {
        buffer for loop in loops for step in flattened(loop.bodies[0]) for buffer in _own(step).defines
    } - bound


def _result_effects(results: Sequence[Expr | View]) -> set[Any]:
    views = [each for each in results if isinstance(each, View)]
    values = [each for each in results if isinstance(each, Expr)]
    values += [value for view in views for value in (*view.shape, *view.indices, *view.buffer.shape)]
    return {view.buffer for view in views}.union(*[value.variables for value in values])


class _ProgramWriter(Writer):
    def __init__(
        self, steps: Sequence[Step], results: Sequence[Expr | View], device: cl.Device, options: Any
    ) -> None:
        super().__init__()
        self.device, self.options = device, options
        self.slots = Slots(device)
        self.failures: list[Failure] = []
        every = list(flattened(steps))
        self.on_device = _device_variables(every)
        self.mentions = Counter(each for step in every for each in self._mentioned(step))
        self.mentions.update(_result_effects(results))
        self.temporaries = {buffer: place for place, buffer in enumerate(_temporaries(every))}
        self.pending: list[Inline] = []
        self.fetched: set[Any] = set()
        """The arrays of slots of which the host has a current copy."""
        self.origin: Any = None
        self.launchers: list[str] = []
        self.is_regular, self._has_fetched, self._loops = True, False, 0
        """Whether nothing that the host reads from the device can affect a launch."""
        self._waits = itertools.count(runtime.LAST_WAIT + 1)
        self._code_size = functools.cache(code_size)
        self._scratch_sizes = functools.cache(lambda statement: (scratch_sizes([statement]) or {}).values())

    def _wait(self) -> ast.expr:
        return ast.Constant(next(self._waits))

    @staticmethod
    def _mentioned(step: Step) -> frozenset[Any]:
        own = _own(step)
        return own.uses | own.assigns | own.buffers | _products([step])

    def variable(self, variable: Var) -> ast.expr:
        if variable not in self.on_device:
            return name(self.name_of(variable))
        dtype, place = self.slots.place(variable)
        copy = self.name_of(("copy", dtype))
        if dtype not in self.fetched:
            self.fetched.add(dtype)
            self._has_fetched = True
            self.is_regular &= not self._loops
            self.lines.append(assign(copy, method(_RUN, "fetch", self._slots(dtype), self._wait())))
        return self.call(variable.kind.type, item(name(copy), ast.Constant(place)))

    def operation(self, node: Expr, operands: list[ast.expr]) -> ast.expr:
        if (
            node.head in (operator.floordiv, operator.mod)
            and node.kind == INT
            and type(node.operands[1]) is not Const
        ):
            # The size of a launch or of scratch memory is computed ahead of the test of its divisor.
            operands[1] = ast.BoolOp(ast.Or(), [operands[1], ast.Constant(1)])
        if node.head not in UNCHECKED:
            return super().operation(node, operands)
        self.failures.append((None, self.origin))
        return self.call(
            runtime.checked, applied(UNCHECKED[node.head], *operands), ast.Constant(len(self.failures) - 1)
        )

    def _slots(self, dtype: Any) -> ast.expr:
        self.slots.counts.setdefault(dtype, 1)
        return name(self.name_of(("slots", dtype)))

    def steps(self, steps: Sequence[Step]) -> None:
        """Write steps, and let go of each array after its last use."""
        self.fetched = set()
        inside = Counter(each for step in flattened(steps) for each in self._mentioned(step))
        last = {
            each: step for step in steps for inner in flattened([step]) for each in self._mentioned(inner)
        }
        local = [each for each in last if isinstance(each, Buffer) and inside[each] == self.mentions[each]]
        multiplied = _products(steps)
        dead: list[Buffer] = []
        for step in steps:
            if isinstance(step, Launch):
                self.flush()
                self.launch(launches.write_launch(step, self.slots, self.on_device, self.device), step)
            elif isinstance(step, Inline):
                self.inline(step)
            elif not (isinstance(step.statement, Allocate) and step.statement.buffer in multiplied):
                self.host(step)
            dead += [each for each in local if last[each] is step and not each.is_input]
            if not self.pending and not isinstance(getattr(step, "statement", None), Break | Continue):
                self.lines += [
                    assign(self.name_of(each), ast.Constant(None))
                    for each in sorted(dead, key=_serial)
                    if each in self.names
                ]
                dead = []
        self.flush()
        self.fetched = set()

    def _must_precede(self, own: Effects) -> bool:
        """Whether the kernel that is being gathered must run before something that the host does."""
        gathered = effects(step.statement for step in self.pending)
        return not (own.uses.isdisjoint(gathered.assigns) and own.assigns.isdisjoint(gathered.uses))

    def inline(self, step: Inline) -> None:
        own = step.statement.effects
        needed = own.assigns if isinstance(step.statement, Assign) else own.uses | own.assigns
        if _is_scalar(step) and self.on_device.isdisjoint(needed):
            # A check must not overtake one in the kernel, nor the writes before it.
            if self.pending and (
                self._must_precede(own) or any(isinstance(s, Check) for s in walk([step.statement]))
            ):
                self.flush()
            self.scalar(step.statement)
            return
        if self.pending:
            together = effects(each.statement for each in (*self.pending, step))
            sizes = [self._scratch_sizes(each.statement) for each in (*self.pending, step)]
            is_known = all(size.variables.isdisjoint(together.assigns) for each in sizes for size in each)
            teams = {(each.team, each.width) for each in (*self.pending, step) if each.team is not Team.ITEM}
            is_long = bool(teams) and sum(map(self._code_size, (*self.pending, step))) > LARGEST_CODE
            if is_long or not is_known or len(teams) > 1 or not takes_parameters(together, self.device):
                self.flush()
        self.pending.append(step)

    def scalars(self, body: Body) -> None:
        for statement in body:
            self.scalar(statement)

    def scalar(self, statement: Statement) -> None:
        self.origin = statement.origin
        if isinstance(statement, Assign):
            self.lines.append(assign(self.name_of(statement.variable), self.value(statement.value)))
        elif isinstance(statement, If):
            then, otherwise = statement.then, statement.otherwise
            self.when(
                self.value(statement.condition), lambda: self.scalars(then), lambda: self.scalars(otherwise)
            )
        else:
            assert isinstance(statement, Check)
            number = ast.Constant(len(self.failures))
            self.failures.append((statement.failure, statement.origin))
            self.when(
                self.value(negated(statement.condition)),
                lambda: self.lines.append(
                    ast.Raise(self.call(Failed, number, *self.values(*statement.shown)), None)
                ),
            )

    def flush(self) -> None:
        """Launch the inline steps so far."""
        if self.pending:
            steps, self.pending = self.pending, []
            inside = Counter(each for step in steps for each in self._mentioned(step))
            assigned = _variables_set([step.statement for step in steps])
            kept = sorted((each for each in assigned if inside[each] < self.mentions[each]), key=_serial)
            self.launch(launches.write_inline(steps, self.slots, self.on_device, kept, self.device), *steps)

    def launch(self, written: launches.Written, *steps: Step) -> None:
        writer, first = written.writer, len(self.failures)
        self.failures += writer.failures
        statements = list(map(_statement, steps))
        if self._trusts_data(statements):
            self.lines.append(ast.Expr(method(_RUN, "settle", self._wait())))
        scratch = {}
        if written.workers is not None:
            self._count_workers(written, steps[0])
        for buffer, size in written.scratch.items():
            scratch[buffer] = self._allocation(size * (written.workers or ONE), buffer)

        def argument(thing: Any) -> ast.expr:
            if isinstance(thing, Buffer):
                return scratch[thing] if thing in scratch else name(self.name_of(thing))
            if isinstance(thing, np.dtype):
                return self._slots(thing)
            if thing is runtime.TOKEN:
                return ast.Attribute(name(_RUN), "token", ast.Load())
            if thing is Failed:
                return ast.Constant(first)
            passed, value = writer.type_of(thing.kind), self.value(thing)
            return value if passed is thing.kind.type else self.call(passed, value)

        sizes, arguments = pack(self.values(*written.global_size)), pack([*map(argument, writer.parameters)])
        kernel = launches.kernel_of(writer, across_items=written.local_size is None, **self.options)
        if written.meets:
            launch = meeting.DeviceLaunch(kernel, written.local_size or 1, self.device)
            made = self.call(launch, sizes, arguments)
        elif written.local_size in (None, 1):
            group, nothing = ast.Constant(written.local_size), ast.Constant(None)
            made = self.call(compiler.resizable_site(kernel), sizes, group, nothing, arguments)
        else:
            made = self.call(runtime.GroupLaunch(kernel, written.local_size), sizes, arguments)
        if can_stop := runtime.TOKEN in writer.parameters:
            place = ast.Constant(self.slots.place(runtime.STOP)[1])
            self.lines.append(ast.Expr(method(_RUN, "let_stop", self._slots(STATUS), place)))
        self.lines.append(ast.Expr(made))
        self.launchers.append(ast.unparse(cast(ast.Call, made).func))
        self.is_regular &= not self._has_fetched
        if any(isinstance(each, While) and not each.ends for each in walk(statements)):
            items = ast.Constant(1 if isinstance(steps[0], Inline) else 2)
            self.lines.append(assign(ast.Attribute(name(_RUN), "endless"), items))
        if writer.failures or can_stop:
            self.lines.append(assign(ast.Attribute(name(_RUN), "unsettled"), self._slots(STATUS)))
        if isinstance(steps[0], Inline):
            self.fetched = set()

    def _trusts_data(self, statements: list[Statement]) -> bool:
        """Whether a kernel could hang or stray on the values that a failed one left unwritten."""
        loops = [each for each in walk(statements) if isinstance(each, Loop | While)]
        counters = {each.counter for each in loops if isinstance(each, Loop)}
        own = effects(statements)
        data = (own.assigns - counters) | (own.uses & self.on_device - counters)
        reads_integers = any(
            each.kind.family in "ib" for each in own.uses - own.assigns if each in self.on_device
        )
        return (
            reads_integers
            or _follows_unchecked(statements)
            or any(isinstance(each, While) or not data.isdisjoint(each.count.variables) for each in loops)
        )

    def _count_workers(self, written: launches.Written, step: Step) -> None:
        assert isinstance(step, Launch) and written.workers is not None
        each = launches.BLOCKS_PER_CORE if self.device.type == "cpu" else _GPU_ITEMS_PER_UNIT // step.width
        nbytes = total(size * buffer.dtype.itemsize for buffer, size in written.scratch.items())
        tasks, size = self.values(written.tasks, nbytes)
        if written.scratch or step.form is Form.BLOCKS:
            tasks = self.call(min, tasks, ast.Constant(each * self.device.compute_units))
        self.lines.append(assign(self.name_of(written.workers), method(_RUN, "workers", tasks, size)))

    def _allocation(self, size: Expr, buffer: Buffer) -> ast.expr:
        arguments = self.value(size), self.outside(self.slots.limited(buffer.dtype))
        self.is_regular &= not self._has_fetched
        if buffer not in self.temporaries:
            return method(_RUN, "allocate", *arguments)
        return method(_RUN, "reuse", ast.Constant(self.temporaries[buffer]), *arguments)

    def view(self, view: View, dense: bool = False) -> ast.expr:
        """The run-time view of some memory: with its own axes, or as one if it is dense."""
        buffer = view.buffer
        base = name(self.name_of(buffer))
        if (dense or view.ndim == 1) and view.start is ZERO and view.size is product(buffer.shape):
            return base
        if dense:
            assert view.start is not None
            starts, steps, shape = [view.start], [[ONE]], [view.size]
        else:
            starts = [buffer.flat(view.indices)] if buffer.dense else list(view.indices)
            steps, shape = [], list(view.shape)
            for axis in AXES[: view.ndim]:
                parts = [split(each, axis) for each in starts]
                steps.append([factor for factor, _ in parts])
                starts = [rest for _, rest in parts]
        if buffer.dense:
            size = self.slots.limited(buffer.dtype).itemsize
            start, *strides = self.values(starts[0] * size, *(row[0] * size for row in steps))
            return self.call(runtime.part, base, start, pack(strides), pack(self.values(*shape)))
        rows = [pack(self.values(*row)) for row in steps]
        return self.call(
            runtime.select, base, pack(self.values(*starts)), pack(rows), pack(self.values(*shape))
        )

    def result(self, value: Expr | View, stays: bool) -> ast.expr:
        """What the program gives for a value."""
        if isinstance(value, View):
            return self.view(value)
        if not stays or not isinstance(value, Var) or value not in self.on_device:
            return self.value(value)
        dtype, place = self.slots.place(value)
        return self.call(runtime.scalar, self._slots(dtype), ast.Constant(place))

    def host(self, step: Host) -> None:
        statement = step.statement
        self.origin = statement.origin
        if not isinstance(statement, Allocate) or self._must_precede(statement.effects):
            self.flush()
        self._loops += isinstance(statement, Loop | While)
        self.is_regular &= not isinstance(statement, Product)
        match statement:
            case Allocate():
                size = product(statement.buffer.shape)
                self.lines.append(
                    assign(self.name_of(statement.buffer), self._allocation(size, statement.buffer))
                )
            case Bind():
                views = [
                    self.view(view, each.dense)
                    for each, view in zip(statement.handles, statement.views, strict=True)
                ]
                self.lines.append(
                    assign(pack([name(self.name_of(each)) for each in statement.handles]), pack(views))
                )
            case Product():
                self.lines.append(
                    assign(
                        self.name_of(statement.buffer),
                        method(_RUN, "product", *map(self.view, statement.factors)),
                    )
                )
            case If():
                then, otherwise = step.bodies
                self.when(
                    self.value(statement.condition), lambda: self.steps(then), lambda: self.steps(otherwise)
                )
            case Loop():
                self.loop(statement.counter, self.bounds(statement), lambda: self.steps(step.bodies[0]))
            case While():
                self.lines.append(
                    ast.While(ast.Constant(True), self.block(lambda: self.steps(step.bodies[0])), [])
                )
            case _:
                self.lines.append(ast.Break() if isinstance(statement, Break) else ast.Continue())
        self._loops -= isinstance(statement, Loop | While)


_serial = operator.attrgetter("serial")


def _products(steps: Sequence[Step]) -> set[Buffer]:
    """The buffers that a library's matrix product makes."""
    statements = [step.statement for step in steps if isinstance(step, Host)]
    return {each.buffer for each in statements if isinstance(each, Product)}


def write_program(
    steps: Sequence[Step],
    inputs: Sequence[Var | Buffer],
    results: Sequence[Expr | View],
    staying: Collection[Expr],
    device: cl.Device,
    **options: Any,
) -> Program:
    """The host program of a plan. The options are those of its kernels.

    Of the results, the variables in `staying` are given as 0-d views if they are on the device.
    """
    writer = _ProgramWriter(steps, results, device, options)
    parameters = [_RUN, *map(writer.name_of, inputs)]
    for each in inputs:
        if isinstance(each, Buffer) and each.dense and (len(each.shape) != 1 or each.shape[0] is ONE):
            writer.lines.append(
                assign(writer.name_of(each), writer.call(runtime.flat, name(writer.name_of(each))))
            )
    writer.steps(steps)
    given = [writer.result(each, each in staying) for each in results]
    body = [*writer.lines, ast.Return(pack(given))]
    for thing in list(writer.names):
        if isinstance(thing, Buffer) and thing.sources is not None:  # It may be passed on before it is bound.
            body.insert(0, assign(writer.name_of(thing), ast.Constant(None)))
    if counts := writer.slots.counts:
        new = method(_RUN, "new_slots", writer.outside([(count, dtype) for dtype, count in counts.items()]))
        either = ast.BoolOp(ast.Or(), [ast.Attribute(name(_RUN), "slots", ast.Load()), new])
        body.insert(0, assign(pack([name(writer.name_of(("slots", each))) for each in counts]), either))
    module = ast.Module([syntax.function("program", parameters, body)], [])
    exec(compile(module, "<jit program>", "exec"), writer.namespace)
    function = writer.namespace.pop("program")
    skipped = writer.namespace | dict.fromkeys(writer.launchers, lambda *launch: None)
    rehearsal = types.FunctionType(function.__code__.replace(), skipped) if writer.is_regular else None
    return Program(function, writer.failures, device, rehearsal)
