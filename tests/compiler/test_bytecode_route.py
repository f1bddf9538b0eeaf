"""A syntax tree rebuilt from bytecode means what the source meant, and has its shape."""

import ast
import textwrap
import types
import warnings

import pytest

from cl_compiler._errors import Refusal
from cl_compiler._source import bytecode, matching
from python_programs import Generator, trace

pytestmark = pytest.mark.filterwarnings("ignore:Bitwise inversion:DeprecationWarning")


def code_of(text):
    with warnings.catch_warnings(action="ignore"):
        module = compile(textwrap.dedent(text), "<nowhere>", "exec")
    return next(constant for constant in module.co_consts if isinstance(constant, types.CodeType))


def size(node):
    return sum(1 for _ in ast.walk(node))


def compare_on_random_programs(seeds):
    refused = 0
    for seed in seeds:
        generator = Generator(seed)
        text = generator.program()
        code = code_of(text)
        try:
            node = bytecode.rebuild(code)
        except Refusal:
            # Only tests with literal operands, such as `while a or b or 1`, defeat it.
            assert generator.constants, text
            refused += 1
            continue
        with warnings.catch_warnings(action="ignore"):
            rebuilt = matching.defined_in(compile(matching.enclose(node, code), "<rebuilt>", "exec"))
        for inputs in range(5):
            assert trace(rebuilt, inputs) == trace(code, inputs), text
        assert size(node) < 2 * size(ast.parse(text)), text
    assert refused <= len(seeds) / 50


def test_random_programs_do_the_same_in_the_same_order():
    compare_on_random_programs(range(100))


@pytest.mark.slow
def test_many_random_programs_do_the_same_in_the_same_order():
    compare_on_random_programs(range(100, 5000))


SHAPES = {
    "values meet before the function's copied end": "return (a if b else c) + 1",
    "operands meet before a constant is returned": "return a or b or 1",
    "a variable is assigned once": "x = a if b else c\nreturn x",
    "mixed operators": "x = a and b or (c if a else b) and a\ng(x)",
    "chains": "if 0 <= a < b:\n    g(a < b == c)",
    "a while tests once": "while a < b and c:\n    a += 1\ng(a)",
    "while with else": "while a:\n    g()\n    if b:\n        g(1)\n        break\nelse:\n    g(2)\ng(3)",
    "for with else": "for x in a:\n    if x:\n        g(x)\n        break\nelse:\n    raise E\ng(3)",
    "what follows a loop stays outside": "while True:\n    g()\n    if a:\n        return b\n"
    "    if c:\n        break\ng(1)\nreturn c",
    "a loop that opens another stays apart": "while True:\n    while a:\n        g()\n    g(1)\n"
    "    if b:\n        break\ng(2)",
    "a walrus keeps its own test": "if a:\n    if (x := g()):\n        g(x)\ng(1)",
    "an early return stays one": "if a:\n    return None\ng()",
    "a return from a loop is no break": "for x in a:\n    if x:\n        return 1\n"
    "    if b:\n        break\nreturn 0",
    "a break to the end is no return": "for x in a:\n    g()\n    if x:\n        break",
    "the end is no return": "if a:\n    g()\nelif b:\n    x = 1",
    "an arm that ends the function": "if a:\n    g()\nelse:\n    raise E",
    "elif": "if a:\n    x = 1\nelif b or c:\n    x = 2\nelse:\n    x = 3\ng(x)",
    "in-place targets": "a[b, 1:] += c\na.x *= 2\na[b:c] -= 1",
    "assert": "assert a < b, f'{a!r:>{c}} of {b}'\ng()",
    "comprehensions": "g([x * y for x in a if x for y in b], sum((x for x, _ in c)))",
    "built-ins over generators": "g(all(x for x in a), tuple(x for x in b), list(x for x in c))",
    "a return from two loops": "for x in a:\n    for y in x:\n        if y:\n            return g(y)\ng()",
    "calls": "g(a, *b, k=c)\na.f(b, k=1)",
    "definitions": "def h(x, y=a, *z, w=2):\n    return x + c\ng(h, lambda p=b: p or c)",
}


@pytest.mark.parametrize("body", SHAPES.values(), ids=SHAPES)
def test_the_shape_of_the_source_survives(body):
    text = "def f(a, b, c):\n" + textwrap.indent(body, "    ")
    rebuilt = ast.unparse(bytecode.rebuild(code_of(text)))
    assert [line for line in rebuilt.splitlines() if line.strip() not in ("", "pass")] == [
        line for line in ast.unparse(ast.parse(text)).splitlines() if line
    ]


def test_nodes_carry_their_lines():
    node = bytecode.rebuild(code_of("\n\ndef f(a):\n    x = 1\n\n    return g(x,\n             a[0])"))
    lines = {type(part): part.lineno for part in ast.walk(node) if hasattr(part, "lineno")}
    assert [lines[kind] for kind in (ast.FunctionDef, ast.Assign, ast.Call, ast.Subscript)] == [3, 4, 6, 7]


@pytest.mark.parametrize("leave", ["return", "continue"])
def test_a_long_run_of_early_exits_stays_flat(leave):
    exits = "".join(f"        if a == {n}:\n            g({n})\n            {leave}\n" for n in range(600))
    node = bytecode.rebuild(code_of(f"def f(b):\n    for a in b:\n{exits}"))
    assert max(len(line) - len(line.lstrip()) for line in ast.unparse(node).splitlines()) < 80


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("try:\n    g()\nfinally:\n    g(1)", "cannot catch exceptions"),
        ("with a:\n    g()", "cannot use `with`"),
        ("import math", "cannot import"),
        ("match a:\n    case [x, y]:\n        g()", "pattern"),
        ("if False:\n    g = 1\ng()", "the scope of the name 'g'"),
        ("if a is g is not None:\n    g()", "this expression"),
    ],
)
def test_what_cannot_be_rebuilt_is_refused_with_its_line(body, problem):
    with pytest.raises(Refusal, match=problem) as caught:
        bytecode.rebuild(code_of("def f(a):\n" + textwrap.indent(body, "    ")))
    assert caught.value.position.line > 1
