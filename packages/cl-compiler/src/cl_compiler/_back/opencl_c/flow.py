"""Write control flow with C's `if`, `for` and `while`, and with `goto` only where those cannot express it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from cl_compiler._back.opencl_c.expressions import SUM, TYPE_NAMES, Expression
from cl_compiler._back.opencl_c.steps import MEMORY, Callees, Steps
from cl_compiler._back.opencl_c.support import Support
from cl_compiler._ir import nodes
from cl_compiler._ir.types import Label

_Jump = tuple[type[nodes.Statement], Label | None]
_Tail = tuple[_Jump, ...]
"""The jumps that do nothing at the end of a body, because falling off it leads to the same place."""

_DEEPEST_BRACES = 64  # Deeper branches become gotos, since clang refuses 256 levels.
_DEEPEST_EARLY_EXIT = 12  # Up to here, what follows an early exit from a Block becomes an `else`.


def _final_jump(body: nodes.Body) -> _Jump | None:
    last = body[-1] if body else None
    if isinstance(last, nodes.Break | nodes.Continue):
        return type(last), last.label
    return (nodes.Return, None) if isinstance(last, nodes.Return) else None


class Flow(Steps):
    """Writes the body of one C function."""

    def __init__(self, support: Support, callees: Callees) -> None:
        super().__init__(support, callees)
        self.outputs: list[str] = []
        """The pointers through which several results are returned."""
        self.innermost: Label | None = None
        self.bare_loop = -1
        """The line of a `while (true)` that could still take a condition."""
        self.targets: dict[_Jump, str] = {}

    def body(self, body: nodes.Body, tail: _Tail = ()) -> None:
        """Write statements at the present depth."""
        depth = self.depth
        for statement in body:
            self.position = statement.position
            step = _STEPS.get(type(statement))
            if step is not None:
                step(self, statement)
            elif statement is body[-1]:
                _NESTS[type(statement)](self, statement, tail)
            elif not (isinstance(statement, nodes.If) and self.early_exit(statement, tail)):
                _NESTS[type(statement)](self, statement, ())
        self.close(depth)

    def nested(self, body: nodes.Body, tail: _Tail) -> None:
        self.depth += 1
        self.body(body, tail)
        self.depth -= 1

    def close(self, depth: int) -> None:
        """Close the braces down to a depth."""
        while self.depth > depth:
            self.depth -= 1
            self.lines.append(self.indented("}"))

    def enter(self, statement: nodes.Statement) -> None:
        """Declare the deferred values that a statement's bodies could change."""
        self.settle((MEMORY, *self.assigned[statement]))

    def arms(self, branch: nodes.If) -> tuple[Expression, nodes.Body, nodes.Body]:
        """A branch's condition and bodies, turned round if that puts a lone jump or the only body first."""
        condition = self.take(branch.condition)
        if not branch.then or (len(branch.otherwise) == 1 and _final_jump(branch.otherwise)):
            return condition.negated(), branch.otherwise, branch.then
        return condition, branch.then, branch.otherwise

    def early_exit(self, branch: nodes.If, tail: _Tail) -> bool:
        """Write a branch that skips the rest of a Block so that the rest is its `else`, if it is one."""
        jump = _final_jump(branch.then or branch.otherwise)
        if (branch.then and branch.otherwise) or self.depth > _DEEPEST_EARLY_EXIT:
            return False
        if jump is None or jump[0] is not nodes.Break or jump not in tail:
            return False
        condition, then, _ = self.arms(branch)
        self.enter(branch)
        if len(then) == 1:
            self.line(f"if ({condition.negated().text}) {{")
        else:
            self.line(f"if ({condition.text}) {{")
            self.nested(then, tail)
            self.lines.append(self.indented("} else {"))
        self.depth += 1
        return True

    def branch(self, branch: nodes.If, tail: _Tail) -> None:
        """Write an If, and those that follow from it as `else if`."""
        condition, then, otherwise = self.arms(branch)
        leaves_loop = len(then) == 1 and _final_jump(then) == (nodes.Break, self.innermost)
        if leaves_loop and self.bare_loop == len(self.lines) - 1:
            self.lines[-1] = self.lines[-1].replace("true", condition.negated().text)
            self.bare_loop = -1
            self.enter(branch)
            self.body(otherwise, tail)
            return
        self.enter(branch)
        self.chain(condition, then, otherwise, tail)

    def chain(self, condition: Expression, then: nodes.Body, otherwise: nodes.Body, tail: _Tail) -> None:
        """Write a branch whose condition is taken."""
        if self.depth > _DEEPEST_BRACES:
            self.flat_branch(condition, then, otherwise, tail)
            return
        depth = self.depth
        self.line(f"if ({condition.text}) {{")
        jump = _final_jump(then)
        if otherwise and jump is not None and (jump[0] is not nodes.Break or jump not in tail):
            self.nested(then, ())
            self.lines.append(self.indented("}"))
            self.body(otherwise, tail)
            return
        while True:
            self.nested(then, tail)
            if not otherwise:
                self.depth += 1
                break
            self.lines.append(self.indented("} else {"))
            opening, last = len(self.lines), otherwise[-1]
            self.depth += 1
            if not isinstance(last, nodes.If):
                self.body(otherwise, tail)
                break
            self.body(otherwise[:-1])
            self.position = last.position
            condition, then, otherwise = self.arms(last)
            self.enter(last)
            if len(self.lines) > opening:
                self.chain(condition, then, otherwise, tail)
                break
            self.depth -= 1
            self.lines[-1] = self.indented(f"}} else if ({condition.text}) {{ {self.remark()}".rstrip())
        self.close(depth)

    def flat_branch(
        self, condition: Expression, then: nodes.Body, otherwise: nodes.Body, tail: _Tail
    ) -> None:
        """Write a branch without braces."""
        middle, end = self.names.new("", "else"), self.names.new("", "end")
        self.line(f"if ({condition.negated().text}) goto {middle};")
        self.body(then, tail)
        self.line(f"goto {end}; {middle}:;")
        self.body(otherwise, tail)
        self.line(f"{end}:;")

    def loop(self, loop: nodes.Loop, tail: _Tail) -> None:
        self.enter(loop)
        self.line("while (true) {")
        self.bare_loop = len(self.lines) - 1
        self.loop_body(loop)

    def counted(self, loop: nodes.For, tail: _Tail) -> None:
        start = self.take(loop.start).text
        self.enter(loop)
        stop = self.take(loop.stop).within(SUM)
        step = self.take(loop.step).within(SUM)
        counter = self.name(loop.counter)
        up, down = f"{counter} < {stop}", f"{counter} > {stop}"
        test = up if loop.direction > 0 else down if loop.direction < 0 else f"{step} > 0 ? {up} : {down}"
        advance = f"{counter}++" if step in ("1", "1L") else f"{counter} += {step}"
        self.line(f"for ({TYPE_NAMES[loop.counter.type]} {counter} = {start}; {test}; {advance}) {{")
        self.loop_body(loop)

    def loop_body(self, loop: nodes.Loop | nodes.For) -> None:
        outer, self.innermost = self.innermost, loop.label
        self.depth += 1
        self.body(loop.body, ((nodes.Continue, loop.label),))
        self.land((nodes.Continue, loop.label))
        self.close(self.depth - 1)
        self.innermost = outer
        self.land((nodes.Break, loop.label))

    def block(self, block: nodes.Block, tail: _Tail) -> None:
        """Write a Block, which needs no braces since names are unique."""
        self.enter(block)
        self.body(block.body, (*tail, (nodes.Break, block.label)))
        self.land((nodes.Break, block.label))

    def land(self, jump: _Jump) -> None:
        """Place the label of a jump, if any goto names it."""
        if jump in self.targets:
            self.lines.append(self.indented(f"{self.targets[jump]}:;"))

    def jump(self, statement: nodes.Break | nodes.Continue, tail: _Tail) -> None:
        jump, leaving = (type(statement), statement.label), isinstance(statement, nodes.Break)
        if jump in tail:
            return
        if statement.label is self.innermost:
            self.line("break;" if leaving else "continue;")
            return
        if jump not in self.targets:
            self.targets[jump] = self.names.new("", "done" if leaving else "next")
        self.line(f"goto {self.targets[jump]};")

    def leave(self, statement: nodes.Return, tail: _Tail) -> None:
        values = statement.values
        if len(values) == 1:
            self.line(f"return {self.take(values[0]).text};")
            return
        for output, value in zip(self.outputs, values, strict=True):
            self.line(f"*{output} = {self.take(value).text};")
        if (nodes.Return, None) not in tail:
            self.line("return;")


_STEPS: dict[type[nodes.Statement], Callable[[Flow, Any], None]] = {
    nodes.Compute: Flow.compute,
    nodes.Query: Flow.query,
    nodes.Read: Flow.read,
    nodes.Assign: Flow.assign,
    nodes.Load: Flow.load,
    nodes.Store: Flow.store,
    nodes.Atomic: Flow.atomic,
    nodes.Barrier: Flow.barrier,
    nodes.SubGroup: Flow.sub_group,
    nodes.Tensor: Flow.tensor,
    nodes.Call: Flow.call,
}
_NESTS: dict[type[nodes.Statement], Callable[[Flow, Any, _Tail], None]] = {
    nodes.If: Flow.branch,
    nodes.Loop: Flow.loop,
    nodes.For: Flow.counted,
    nodes.Block: Flow.block,
    nodes.Break: Flow.jump,
    nodes.Continue: Flow.jump,
    nodes.Return: Flow.leave,
}
