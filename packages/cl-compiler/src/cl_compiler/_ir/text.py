"""Show the IR as text, for people."""

from __future__ import annotations

from collections import Counter

from cl_compiler._ir import nodes, walk
from cl_compiler._ir.positions import user_position
from cl_compiler._ir.types import Constant, Label, Memory, Operand, Value, Variable

_SIGILS: dict[type, str] = {Variable: "$", Memory: "@", Label: "^"}


def render(kernel: nodes.KernelIR) -> str:
    """The text of a kernel and its functions, with the user's source lines as comments."""
    printer = _Printer()
    for function in kernel.functions:
        results = ", ".join(result.name.lower() for result in function.results)
        arguments = ", ".join(map(printer.declared, function.arguments))
        printer.function(f"function {function.name}({arguments}) -> ({results})", function.body)
    parameters = ", ".join(map(printer.declared, walk.signature(kernel)))
    flags = " contract" * kernel.contract + " fast_math" * kernel.fast_math
    flags += " whole_groups" * kernel.whole_groups
    flags += f" lanes {kernel.lanes}" if kernel.lanes else ""
    printer.function(f"kernel {kernel.name}({parameters}) rank {kernel.rank}{flags}", kernel.body)
    return "\n".join(printer.lines)


def render_statement(statement: nodes.Statement) -> str:
    """The text of one statement, without its bodies."""
    return _Printer().heading(statement)


class _Printer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.names: dict[object, str] = {}
        self.counts: Counter[str] = Counter()
        self.source = ""

    def name(self, thing: Operand | Variable | Memory | Label) -> str:
        if isinstance(thing, Constant):
            return f"{thing.value!r}:{thing.type.name.lower()}"
        if thing not in self.names:
            stem = _SIGILS.get(type(thing), "%") + thing.name
            self.counts[stem] += 1
            count = self.counts[stem]
            self.names[thing] = stem + (str(count) if not thing.name else f".{count}" * (count > 1))
        return self.names[thing]

    def listed(self, operands: tuple[Operand, ...]) -> str:
        return ", ".join(map(self.name, operands))

    def declared(self, thing: Value | Variable | Memory) -> str:
        if isinstance(thing, Memory):
            length = "" if thing.length is None else thing.length
            return f"{self.name(thing)}: {thing.space.value} {thing.element.name.lower()}[{length}]"
        return f"{self.name(thing)}: {thing.type.name.lower()}"

    def function(self, heading: str, body: nodes.Body) -> None:
        self.lines.append(f"{heading}:")
        used = walk.uses(body)
        self.lines += [f"  {self.declared(memory)}" for memory in used.memories if memory.length is not None]
        self.lines += [f"  {self.declared(variable)}" for variable in used.variables]
        self.body(body, "  ")
        self.lines.append("")

    def body(self, body: nodes.Body, indent: str) -> None:
        for statement in body:
            position = user_position(statement.position)
            if position is not None and position.text != self.source:
                self.source = position.text
                self.lines.append(f"{indent}# {position.line}: {position.text.strip()}")
            self.lines.append(indent + self.heading(statement))
            for number, inner in enumerate(walk.bodies(statement)):
                if number and inner:
                    self.lines.append(f"{indent}else:")
                self.body(inner, indent + "  ")

    def heading(self, statement: nodes.Statement) -> str:
        results = ", ".join(map(self.declared, walk.results(statement)))
        text = self.action(statement).rstrip() + ":" * bool(walk.bodies(statement))
        return f"{results} = {text}" if results else text

    def action(self, statement: nodes.Statement) -> str:
        kind = type(statement).__name__.lower()
        operands = walk.operands(statement)
        match statement:
            case nodes.Compute(op=op, exact=exact):
                return f"{op.value}{' exact' * exact} {self.listed(operands)}"
            case nodes.Query(op=op, axis=axis):
                return f"{op.value} {axis}"
            case nodes.Read(variable=variable):
                return self.name(variable)
            case nodes.Assign(variable=variable):
                return f"{self.name(variable)} = {self.listed(operands)}"
            case nodes.Load() | nodes.Store() | nodes.Atomic():
                detail = statement.op.value + " " if isinstance(statement, nodes.Atomic) else ""
                detail += "aligned " * getattr(statement, "aligned", False)
                detail += "volatile " * getattr(statement, "volatile", False)
                place = f"{self.name(statement.memory)}[{self.name(statement.index)}]"
                return f"{kind} {detail}{place} {self.listed(operands[1:])}"
            case nodes.SubGroup(op=op):
                return f"sub_group {op.value} {self.listed(operands)}"
            case nodes.Tensor(op=op, memories=memories):
                return " ".join(["tensor", op.value, *map(self.name, memories), self.listed(operands)])
            case nodes.For(label=label, counter=counter):
                return f"for {self.name(label)} {self.declared(counter)} in range({self.listed(operands)})"
            case nodes.Loop() | nodes.Block() | nodes.Break() | nodes.Continue():
                return f"{kind} {self.name(statement.label)}"
            case nodes.Everyone(live=live):
                return f"everyone {self.declared(live)}"
            case nodes.Call(function=function):
                return f"call {function.name}({self.listed(operands)})"
            case nodes.Require() | nodes.Index() | nodes.Print() if report := statement.report:
                checked = self.listed(operands[: len(operands) - len(report.values)])
                return f"{kind} {checked} report {report.site}({self.listed(report.values)})"
        return f"{kind} {self.listed(operands)}"
