"""Whatever cannot be compiled faithfully is a CompileError that says what, where and what to do."""

import dataclasses
import functools
import linecache
import math
import random
import re
import textwrap
import traceback

import numpy as np
import pytest

import cl_compiler as clc
import cl_core as cl
from cl_compiler import _pipeline


@dataclasses.dataclass
class Point:
    x: float


@dataclasses.dataclass
class Rounded:
    x: float

    def __setattr__(self, name, value):
        super().__setattr__(name, round(value))


def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)


def flux(u, i):
    weights = {"left": 1.0}
    return weights["left"] * u[i]


def refusal(body, **names):
    """The message for a kernel with this body, where `a` is a vector, `m` a matrix and `i` the id."""
    source = "def sample(a, m):\n    i = clc.global_id(0)\n" + textwrap.indent(body, "    ") + "\n"
    file = f"<refused {abs(hash(source))}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    namespace = {**globals(), **names}
    exec(compile(source, file, "exec"), namespace)
    with pytest.raises(clc.CompileError) as caught:
        clc.kernel(namespace["sample"]).compile(np.zeros(9, np.float32), np.zeros((9, 3), np.float32))
    return str(caught.value)


def test_the_message_has_the_call_chain_a_caret_and_a_way_out():
    @clc.kernel
    def step(u):
        u[0] = flux(u, 1)

    with pytest.raises(clc.CompileError) as caught:
        step(np.zeros(2, np.float32), global_size=1)
    assert str(caught.value).splitlines() == [
        "a kernel cannot build a dict",
        f'  File "{__file__}", line {step.__wrapped__.__code__.co_firstlineno + 2}, in step',
        "    u[0] = flux(u, 1)",
        f'  File "{__file__}", line {flux.__code__.co_firstlineno + 1}, in flux',
        '    weights = {"left": 1.0}',
        "              ^^^^^^^^^^^^^",
        "Use a tuple, a NamedTuple or a dataclass.",
    ]
    assert [frame.name for frame in traceback.extract_tb(caught.tb)][1:] == ["__call__"]
    assert caught.value.__suppress_context__


CAPTURED = [0]
CASES = [
    ("try:\n    pass\nexcept Exception:\n    pass", "cannot catch"),
    ("with a:\n    pass", "`with`"),
    ("import os", "cannot import"),
    ("global g\ng = 1", "global variable"),
    ("del i", "`del`"),
    ("yield i", "cannot yield"),
    ("class C:\n    pass", "define a class"),
    ("return i", "cannot return an int"),
    ("x = [1]\nx.pop()", "no attribute `pop`"),
    ("x = [1]\nx[i] = 2", "constant index"),
    ("x = [1]\nif i:\n    x[0] = 2", "cannot change a list in a branch"),
    ("x = [1]\nfor k in range(i):\n    x.append(k)", "cannot change a list in a branch or loop"),
    ("x = [1]\nfor k in range(3):\n    if a[k]:\n        break\n    x[0] = k", "cannot change a list"),
    ("x = [1]\nfor k in (0,):\n    x[0] = a[k]\n    if i:\n        break", "cannot change a list"),
    ("x = [1]\ny = x if i else [2]\nx[0] = 3", "a branch has chosen"),
    ("x = [1]\nfor k in x:\n    x.append(k)", "iterated over"),
    ("CAPTURED[0] = 1", "that it captures"),
    ("a[0] = np.roll(m[:2], 1)", "only a 1-d array"),
    ("x = {1, 2}\na[0] = len(x)", "no len"),
    ("p = Point(1)\np.x = 2", "dataclasses.replace"),
    ("a[0] = Point(1).y", "no attribute `y`"),
    ("a[0] = Rounded(1.5).x", "defines `__setattr__`"),
    ("a[0] = Point()", "missing a required argument"),
    ("a[0] = nowhere", "`nowhere` is not defined"),
    ("a[0] = math.nothing(1)", "no attribute 'nothing'"),
    ("a[0] = x\nx = 1", "before it is assigned"),
    ("if i:\n    x = 1\na[0] = x", "`x` may be unbound"),
    ("for k in range(i):\n    pass\na[0] = k", "`k` may be unbound"),
    ("x = 1\nif i:\n    x = (1, 2)\na[0] = x", "on one path"),
    ("x = None if i else 1\na[0] = x", "on one path"),
    ("f = math.sin if i else math.cos\na[0] = f(1)", "differs"),
    ("x = a if i else m[:, 0]\nx[0] = 1", "different array on each path"),
    ("a[0] = factorial(i)", "cannot recurse"),
    ("a[0] = random.random()", "cannot call"),
    ("a[0] = np.random.rand()", "cannot call"),
    ("a[0] = np.fft.fft(a)", "cannot call numpy.fft.fft()"),
    ("a[0] = hash(a)", "cannot call hash"),
    ("open('file')", "cannot call"),
    ("a[0] = i()", "not callable"),
    ("a[0] = flux(a)", "missing the argument `i`"),
    ("a[0] = flux(a, 1, 2)", "takes 2 positional"),
    ("a[0] = flux(a, j=1)", "unexpected keyword"),
    ("a[0] = math.sin()", "sin"),
    ("a[0] = math.sin('x')", "str"),
    ("a[0] = 'x'", "cannot store a str"),
    ("a[0] = None + 1", "unsupported operand"),
    ("a[0] = i + 'x'", "unsupported operands"),
    ("a[0] = m[0]", "cannot store an array"),
    ("a[0, 0] = 1", "too many indices"),
    ("a[1.5] = 1", "integer"),
    ("a[a[0]] = 1", "integer"),
    ("a[i > 0] = 1", "cannot index an array with a bool"),
    ("a[[0, 1]] = 1", "cannot index an array with a list"),
    ("a['x'] = 1", "no field 'x'"),
    ("a[0] = i[0]", "cannot be indexed"),
    ("a[0] = (1, 2)[2]", "out of range"),
    ("x, y = 1, 2, 3", "cannot unpack 3"),
    ("for x in i:\n    pass", "cannot iterate"),
    ("for x in range(a[0]):\n    pass", "integer"),
    ("pairs = zip(a, a)", "cannot keep an iterator"),
    ("x = [v for v in m[0] if v > 0]", "depends on run-time values"),
    ("x = (a + 1).copy()", "known at compile time"),
    ("x = np.zeros(i)", "known at compile time"),
    ("x = np.zeros(3) + np.zeros(2)", "could not broadcast"),
    ("x = np.zeros(3, object)", "no dtype object"),
    ("x = np.zeros(3, int)\nx += 0.5", "in-place"),
    ("if m[0]:\n    pass", "ambiguous"),
    ("x = np.zeros(3)\ny = x if i else np.ones(3)\ny[0] = 1\na[0] = x[0]", "under another name"),
    ("x = m[0] if i else np.ones(3, np.float32)\nx[0] = 1", "may or may not be a view of `m`"),
    ("a[0] = clc.global_id(1)", "rank 1 lacks"),
    ("a[0] = clc.global_id(i)", "known at compile time"),
    ("x = [clc.local_array(4, int) for _ in range(2)]", "are all one"),
    ("x, y = (clc.local_array(4, int) for _ in range(2))", "are all one"),
    ("x = []\nfor _ in range(2):\n    x.append((1, clc.local_array(4, int)))", "are all one"),
    ("x = ()\nfor _ in (0, 1):\n    x += (clc.local_array(4, int),)", "are all one"),
    ("x = clc.local_array(i, int)", "known before the launch"),
    ("print(f'{a[0]:d}')", "Unknown format code"),
    ("raise i", "cannot raise an int"),
    ("for k in clc.unroll(range(10**9)):\n    a[0] += k", "the limit is 4096"),
    ("for j in clc.unroll(range(99)):\n    for k in clc.unroll(range(99)):\n        pass", "limit is 4096"),
    ("x = (0,) * 10**9", "4096 items at most"),
    ("x = np.zeros(10**9)", "the limit is 32768"),
    ("x = np.arange(10**9)", "more than 4096"),
    ("x = clc.local_array(10**9, int)", "8000000000 bytes"),
]


@pytest.mark.parametrize(("body", "expected"), CASES)
def test_refused(body, expected):
    message = refusal(body, random=random)
    assert expected in message
    assert re.search(r'File "<refused \d+>", line \d+, in sample\n    \S', message)
    assert "^" in message
    assert "cl_compiler/" not in message


def test_the_caret_counts_characters():
    *_, line, caret, _ = refusal("größe = ('é', {})").splitlines()
    assert line[caret.index("^") : len(caret)] == "{}"


def test_nesting_and_call_depth_have_limits():
    assert "nested more than 100" in refusal(
        "a[0] = " + "".join(f"{k} if i == {k} else " for k in range(150)) + "0"
    )
    deep = functools.reduce(lambda inner, _: lambda x: inner(x) + 1, range(150), math.sqrt)
    assert "calls are nested more than 100" in refusal("a[0] = deep(a[0])", deep=deep)


def test_totals_have_limits(device):
    half = device.local_memory_size // 2 + 8
    pair = f"x = clc.local_array({half}, 'u1')\ny = clc.local_array({half}, 'u1')\nx[i] = y[i] = 1\n"
    assert "local arrays take" in refusal(pair + "clc.barrier()\na[i] = x[0] + y[0]")
    many = tuple(np.zeros(1, np.float32) for _ in range(device.max_parameter_size // 16))
    assert "arguments take" in refusal("a[0] = sum(x[i] for x in many)", many=many)


@pytest.mark.parametrize("body", ["a[0] = np.float64(i)", "a[0] = table[0]", "x = np.zeros(3, 'f8')"])
def test_float64_names_the_line_that_needs_it(body):
    with cl.use_device("baseline"):
        message = refusal(body, table=np.zeros(1))
    assert "fp64" in message
    assert f"line 3, in sample\n    {body}" in message


def test_code_that_a_driver_rejects_is_saved(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(_pipeline.opencl_c, "write", lambda kernel, device: "kernel void broken(")
    with pytest.raises(cl.BuildError, match="not in your kernel") as caught:
        clc.kernel(lambda: None, target="opencl-c")(global_size=1)
    (saved,) = tmp_path.glob("*.cl")
    assert str(saved) in str(caught.value)
    assert saved.read_text() == "kernel void broken("


def test_a_generator_whose_clauses_run_at_once_must_not_see_their_input_change(device):
    def through_memory(a, out):
        for k, x in enumerate(y for y in a[:3]):
            a[k + 1] = x

    def through_a_variable(a, out):
        total = a[0]
        for x in (j * k for j in (1, 2) for k in (1, total)):
            total += x
        out[0] = total

    def unchanged(a, out):
        total, scale = 0, a[1]
        for k, x in enumerate(a[j] * scale for j in range(3)):
            if x > 0:
                total += x
            out[k] = total

    a, out = np.int32([1, 2, 3, 4]), np.zeros(3, np.int32)
    for function in (through_memory, through_a_variable):
        with pytest.raises(clc.CompileError, match=r"run at once, but `(a|total)` changes"):
            clc.kernel(function)(a, out, global_size=1)
    clc.kernel(unchanged)(a, out, global_size=1)
    assert out.tolist() == [2, 6, 12]
