"""What a library that generates kernels uses: syntax in and out, and promises about loops."""

import ast
import re

import numpy as np
import pytest

import cl_compiler as clc
from cl_compiler import extend
from cl_compiler._passes import tuning

extend.register_library("generator")

SUMS = """
def sums(a, out):
    total = np.float32(0)
    for k in span(range(len(a))):
        total += a[k]
    out[0] = total
"""


def made(span):
    namespace = {"__name__": "generator.made", "np": np, "span": span}
    return extend.library_kernel(boundscheck=False, ordered=True, target="opencl-c")(
        extend.generated(ast.parse(SUMS).body[0], namespace)
    )


def test_an_ordered_library_kernel_sums_from_left_to_right(device):
    a, out = np.random.default_rng(0).random(5000, np.float32), np.zeros(1, np.float32)
    made(lambda span: span)(a, out, global_size=1)
    assert out[0] == np.cumsum(a)[-1]


def test_an_independent_loop_runs_in_vectors_where_the_device_has_them(device):
    a, out = np.arange(1001, dtype=np.float32), np.zeros(1, np.float32)
    kernel = made(extend.independent)
    kernel(a, out, global_size=1)
    assert out[0] == a.sum()
    is_vectorised = re.search(r"float\d+", kernel.compile(a, out).opencl_c) is not None
    assert is_vectorised == bool(tuning.vector_bits(device))


def test_the_definition_of_a_function_has_its_syntax_and_lines():
    found = extend.definition(made)
    assert found.node.name == "made"
    assert found.line(found.node.lineno) == "def made(span):"


def test_a_coroutine_has_no_definition():
    async def waiting():
        pass

    with pytest.raises(clc.CompileError, match="async"):
        extend.definition(waiting)
