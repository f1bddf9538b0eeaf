"""Helpers, closures and other callables inside kernels."""

import functools
import math
import operator
import types

import numpy as np
import pytest

import cl_compiler as clc
from compiler.cpython_oracle import agree, f32, i32, zeros

pytestmark = pytest.mark.usefixtures("target")


def twice(x):
    return x + x


def clamp(x, low=0, *, high=10):
    if x < low:
        return low
    if x > high:
        return high
    return x


def total(first, *rest):
    for value in rest:
        first += value
    return first


def test_helpers_are_generic():
    def use(a, b, out):
        out[:4] = twice(a[0]), twice(b[0]), len(twice((1, 2))), twice(a[:2])[1]
        out[4:] = clamp(b[0]), clamp(b[1], high=3), clamp(x=-b[1], low=-2), total(*a[:3], 1)

    agree(use, f32(0.5, 1.5, 2), i32(-4, 7), zeros(8))


def test_closures_lambdas_and_partials():
    def make(scale):
        return lambda x: scale * x

    triple, floor = make(3), functools.partial(clamp, low=2)

    def use(a, out):
        i = clc.global_id()
        shift = a[i]

        def add(x, again=shift):
            return x + shift + again

        shift += 100
        out[i, :3] = add(triple(a[i])), floor(a[i]), make(a[0])(a[i])
        out[i, 3] = functools.reduce(operator.mul, a, 1) + functools.partial(max, 4)(a[i])

    agree(use, i32(1, 5, 20), zeros(3, 4, dtype=int), size=3)


@pytest.mark.parametrize("function", [np.sqrt, math.exp, abs, twice, functools.partial(clamp, high=2)])
def test_functions_are_arguments(function):
    def apply(function, a):
        a[clc.global_id()] = function(a[clc.global_id()]) + 1

    agree(apply, function, f32(1, 4, 9), size=3, rtol=1e-6)


def test_one_kernel_tells_closures_of_one_definition_apart():
    @clc.kernel
    def apply(function, a):
        a[0] = function(a[0])

    a = i32(1)
    for factor in (2, 3, 2):
        apply((lambda k: lambda x: k * x)(factor), a, global_size=1)
    assert a[0] == 12


@pytest.mark.parametrize("dtype", [np.int8, np.dtype("float16")])
def test_dtypes_are_arguments(dtype):
    def through(a, dtype):
        a[0] = np.dtype(dtype).type(a[0])
        a[1] = np.zeros(2, dtype).itemsize

    agree(through, f32(100.7, 0), dtype)


def test_keyword_and_default_arguments():
    def fill(out, /, start, step=2, *, scale=1):
        out[clc.global_id()] = (start + step * clc.global_id()) * scale

    agree(fill, zeros(3), 1, size=3)
    agree(fill, zeros(3), size=3, scale=5, step=-1, start=4)


def test_any_number_of_arguments():
    @clc.kernel
    def add(out, *terms):
        out[0] = sum(term[0] for term in terms)

    out = i32(0)
    for count in (1, 3, 0):
        add(out, *[i32(2)] * count, global_size=1)
        assert out[0] == 2 * count


@pytest.mark.parametrize("annotation", [clc.Const, "clc.Const"])
def test_const_parameters_size_arrays(annotation):
    def ramp(out, n):
        out[0] = np.arange(n).sum() + len(np.zeros(n))

    ramp.__annotations__["n"] = annotation
    kernel, out = clc.kernel(ramp), i32(0)
    for n in (3, 6):
        kernel(out, n, global_size=1)
        assert out[0] == n * (n + 1) // 2


def test_has_feature_hides_the_other_branch(device):
    @clc.kernel
    def widest(out):
        out[0] = (np.float64(1) if clc.has_feature("fp64") else np.float32(1)).itemsize

    out = i32(0)
    widest(out, global_size=1)
    assert out[0] == (8 if "fp64" in device.features else 4)


def test_a_misspelt_feature_is_refused():
    @clc.kernel
    def widest(out):
        out[0] = 8 if clc.has_feature("float64") else 4

    with pytest.raises(clc.CompileError, match=r"(?s)feature called 'float64'.*fp64"):
        widest(i32(0), global_size=1)


def test_overload_replaces_a_host_function_even_after_a_launch():
    def outside(x):
        return x + 1

    @clc.kernel
    def use(out):
        out[0] = outside(out[0])

    out = i32(0)
    use(out, global_size=1)
    clc.overload(outside)(lambda x: x + 10)
    use(out, global_size=1)
    assert (out[0], outside(0)) == (11, 1)


def test_a_helper_may_borrow_a_librarys_name():
    @functools.wraps(np.sin, updated=())
    def disguised(x):
        return x + 1

    similar = types.FunctionType(twice.__code__, {"__name__": "numpy_helpers"})

    def use(out):
        out[:] = disguised(1), similar(3)

    agree(use, zeros(2))


def test_a_kernel_is_a_helper_too():
    @clc.kernel
    def increment(a):
        a[clc.global_id()] += 1

    @clc.kernel
    def increment_twice(a):
        increment(a)
        increment(a)

    a = i32(1, 2)
    increment_twice(a, global_size=2)
    assert a.tolist() == [3, 4]


def test_a_partial_can_be_a_kernel():
    def fill(value, out):
        out[clc.global_id()] = value

    out = zeros(2)
    clc.kernel(functools.partial(fill, 4))(out, global_size=2)
    assert out.tolist() == [4, 4]


def _tower(levels):
    def call_twice(inner):
        return lambda x: inner(inner(x))

    return functools.reduce(lambda inner, _: call_twice(inner), range(levels), lambda x: x + (x >= 0))


def test_a_tree_of_helpers_makes_code_of_linear_size():
    @clc.kernel
    def climb(out, top):
        out[0] = top(out[0])

    out = i32(0)
    climb(out, _tower(11), global_size=1)
    assert out[0] == 2048
    assert len(climb.compile(out, _tower(11)).ir) < 2 * len(climb.compile(out, _tower(6)).ir)
    with pytest.raises(clc.CompileError, match="operations once helpers and loops are expanded"):
        climb(out, _tower(30), global_size=1)


def test_a_right_hand_side_for_scipy_compiles_unchanged():
    def lorenz(t, state, sigma=10.0, rho=28.0, beta=8 / 3):
        x, y, z = state
        return np.array([sigma * (y - x), x * (rho - z) - y, x * y - beta * z])

    def pendulum(t, y):
        return [y[1], -np.sin(y[0]) + 0.1 * np.cos(t)]

    def integrate(f, states, h):
        y = states[clc.global_id()].copy()
        for step in range(20):
            t = step * h
            k1 = np.asarray(f(t, y))
            k2 = np.asarray(f(t + h / 2, y + h / 2 * k1))
            y = (y + h * k2).astype(states.dtype)
        states[clc.global_id()] = y

    states = np.linspace(1, 2, 12, dtype=np.float32)
    agree(integrate, lorenz, states.reshape(4, 3), 0.01, size=4, rtol=1e-4)
    agree(integrate, pendulum, states.reshape(6, 2), 0.01, size=6, rtol=1e-4)
