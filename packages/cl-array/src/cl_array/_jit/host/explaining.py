"""`explain`: the lines of a function beside how each ran."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from cl_array._jit.back.steps import Host, Inline, Launch, Step
from cl_array._jit.host.regions import Plan
from cl_array._jit.host.rewriting import Place, Rewritten
from cl_array._jit.host.sites import Variant
from cl_array._jit.ir.statements import Loop, Origin, Product, Statement, Store, While, walk
from cl_array._jit.passes.forms.reshaping import nest_of


class Explanation:
    """Collects what the regions of one call did."""

    def __init__(self) -> None:
        self._notes: dict[tuple[str, str], dict[int, tuple[str, dict[str, None]]]] = {}
        """For each function, by its file and name, the text and the notes of each line."""
        self._seen: set[object] = set()

    def note(self, origin: Origin, text: str = "") -> None:
        """Add to what is said of a line."""
        lines = self._notes.setdefault((origin.file, origin.function), {})
        lines.setdefault(origin.line, (origin.text, {}))[1].update({text: None} if text else {})

    def observe(self, function: Rewritten, place: Place, variant: Variant, plan: Plan | None) -> None:
        """Record what happened at a place."""
        if (variant, plan) in self._seen:
            return
        self._seen.add((variant, plan))
        source = function.source

        def origin(line: int) -> Origin:
            return Origin(source.file, function.code.co_name, line, source.line(line))

        for line in range(source.node.lineno, (source.node.end_lineno or 0) + 1):
            self.note(origin(line))
        first = origin(place.statements[0].lineno)
        if (problem := variant.problem) is not None:
            assert problem.origin is not None
            elsewhere = "" if problem.origin[:3] == first[:3] else f" (line {problem.origin.line})"
            self.note(
                first, f"{'a library call' if problem.library else 'in Python'}: {problem.reason}{elsewhere}"
            )
        elif variant.region is not None and plan is not None and plan.fused is not None:
            if plan.device is not variant.region.device:
                self.note(first, f"from here on {plan.device}, which runs serial loops faster")
            self._steps(plan.steps)
            for producer, consumers in plan.fused.items():
                if lines := sorted({each.line for each in consumers if each[:3] != producer[:3]}):
                    self.note(producer, f"fused into line {', '.join(map(str, lines))}")
        elif variant.region is not None:
            for node in place.statements[: variant.count]:
                if any(
                    isinstance(each, ast.Call | ast.BinOp | ast.For | ast.While) for each in ast.walk(node)
                ):
                    self.note(origin(node.lineno), "in Python: at these sizes that is faster")

    def _steps(self, steps: Iterable[Step]) -> None:
        for step in steps:
            if isinstance(step, Host):
                self._host(step.statement)
                for inner in step.bodies:
                    self._steps(inner)
            elif isinstance(step, Launch):
                loops, body = nest_of(step.loop, step.depth)
                names = ", ".join(each.counter.head for each in loops if each.counter.head) or "the elements"
                self.note(step.loop.origin, f"a launch, parallel over {names}, with {step.form.value}")
                self._inside(body, step, step.loop.origin)
            else:
                if isinstance(step.statement, Loop | While | Store):
                    self.note(step.statement.origin, f"in a kernel of {step.form.value}")
                self._inside([step.statement], step, step.statement.origin)

    def _host(self, statement: Statement) -> None:
        if isinstance(statement, Product):
            self.note(statement.origin, "a library's matrix product")
        elif isinstance(statement, Loop | While):
            self.note(statement.origin, "a loop on the host")
            self._reason(statement)

    def _reason(self, statement: Statement) -> None:
        if isinstance(statement, Loop) and statement.reason and statement.counter.head:
            self.note(statement.origin, f"serial over {statement.counter.head}: {statement.reason}")

    def _inside(self, body: list[Statement], step: Inline | Launch, kernel: Origin) -> None:
        shared = {each.statement for each in step.shared if each.depth}
        for statement in walk(body):
            self._reason(statement)
            if statement in shared:
                self.note(statement.origin, "shared among work-items")
            elif statement in step.vectors:
                self.note(statement.origin, "several iterations at a time")
            elif isinstance(statement, Store) and statement.origin[:3] != kernel[:3]:
                self.note(statement.origin, f"in the kernel of line {kernel.line}")

    def __str__(self) -> str:
        parts = []
        for (file, function), lines in self._notes.items():
            parts.append(f"{function} in {file}")
            for number, (text, notes) in sorted(lines.items()):
                indent = " " * (len(text) - len(text.lstrip()))
                parts += [f"{number:5} {text}", *(f"      {indent}  ^ {note}" for note in notes)]
        return "\n".join(parts)
