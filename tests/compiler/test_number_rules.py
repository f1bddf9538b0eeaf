"""Where numbers raise, where they are refused, and what they become without float64."""

import math

import numpy as np
import pytest

import cl_compiler as clc
import cl_core as cl
from cl_compiler._passes.drivers import quotients
from compiler.number_oracle import Case, check, define


def kernel_of(*expressions, **options):
    lines = [f"    out[{row}] = {expression}\n" for row, expression in enumerate(expressions)]
    return clc.kernel(**options)(define("def generated(out, x=None, y=None):\n" + "".join(lines)))


def evaluate(expressions, dtype, *numbers, **options):
    out = np.zeros(len(expressions), dtype)
    kernel_of(*expressions, **options)(out, *numbers, global_size=1)
    return out.tolist()


def test_floor_division_and_mixed_signedness(target):
    @clc.kernel
    def compute(a, b, big, small, out):
        i = clc.global_id()
        out[0, i], out[1, i], out[2, i] = a[i] // b[i], a[i] % b[i], big - small
        assert type(big - small) is np.int64

    out = np.zeros((3, 3), np.int64)
    compute(np.int32([-9, 9, -1]), np.int32([4, -4, 5]), np.int64(10), np.uint32(3), out, global_size=3)
    assert out.tolist() == [[-3, -3, -1], [3, -3, 4], [7, 7, 7]]


def test_true_division_of_int32_is_float64(target, device):
    @clc.kernel
    def quarter(a, out):
        i = clc.global_id()
        out[i] = a[i] / 4
        assert type(a[i] / 4) is np.float64

    a, out = np.int32([1, 6, 7]), np.zeros(3, np.float32)
    if "fp64" in device.features:
        quarter(a, out, global_size=3)
        assert out.tolist() == [0.25, 1.5, 1.75]
    else:
        with pytest.raises(
            clc.CompileError, match=r"(?s)float64.*fp64.*out\[i\] = a\[i\] / 4.*np.float32\(x\)"
        ):
            quarter(a, out, global_size=3)


def test_python_numbers_take_the_type_that_they_meet(target):
    @clc.kernel
    def compute(x, dt, out):
        s = 0
        for value in x:
            s += value
        out[0], out[1] = s, x[2] * (3.0 * dt)
        assert type(s) is np.float32 and type(x[2] * (3.0 * dt)) is np.float32

    x, out = np.float32([0.25, 0.5, 0.75]), np.zeros(2, np.float32)
    compute(x, 0.125, out, global_size=1)
    assert out.tolist() == [1.5, x[2] * (3.0 * 0.125)]


def test_a_difference_of_equal_squares_is_zero(target):
    @clc.kernel
    def leg(a, b, out):
        i = clc.global_id()
        out[i] = math.sqrt(a[i] * a[i] - b[i] * b[i])

    a = np.random.default_rng(0).random(1000, np.float32)
    out = np.ones_like(a)
    leg(a, a.copy(), out, global_size=a.size)
    assert not out.any()


def test_a_scale_of_any_float_type_gives_the_same_values(target, device):
    for scale in (2.5, np.float32(2.5), *[np.float64(2.5)] * ("fp64" in device.features)):
        assert evaluate(["x * y"], np.float32, np.float32(3), scale) == [7.5]


def test_python_ints_raise_as_in_python(target):
    failing = {
        "x // y": (ZeroDivisionError, 0),
        "x % y": (ZeroDivisionError, 0),
        "x / y": (ZeroDivisionError, 0),
        "divmod(x, y)[0]": (ZeroDivisionError, 0),
        "y ** -1": (ZeroDivisionError, 0),
        "1 // 0": (ZeroDivisionError, 0),
        "x << y": (ValueError, -1),
        "x >> y": (ValueError, -1),
        "x ** y": (ValueError, -1),
        "np.int32(x) ** y": (ValueError, -1),
        "math.isqrt(y)": (ValueError, -1),
        "math.factorial(y)": (ValueError, -1),
        "pow(2, -1, y)": (ValueError, 4),
        "math.comb(y, 50)": (OverflowError, 100),
    }
    branches = [f"    if which == {row}: out[0] = {expression}\n" for row, expression in enumerate(failing)]
    kernel = clc.kernel(define("def generated(out, which, x, y):\n" + "".join(branches)))
    out = np.zeros(1, np.float32)
    for row, (exception, y) in enumerate(failing.values()):
        with pytest.raises(exception, match=f"line {row + 2}"):
            kernel(out, row, 7, y, global_size=1)
            cl.synchronize()
    kernel(out, 0, 7, 2, global_size=1)
    assert out[0] == 3


def test_without_checks_float_arithmetic_never_raises(target):
    inf, nan = math.inf, math.nan
    wanted = {
        "x / y": inf,
        "x // y": inf,
        "x % y": nan,
        "1.0 / 0.0": inf,
        "math.sqrt(-x)": nan,
        "math.log(y)": -inf,
    }
    wanted |= {
        "math.sqrt(-1)": nan,
        "math.exp(1e9 * x)": inf,
        "(-x) ** 0.5": nan,
        "y ** -1": inf,
        "x / 0": inf,
    }
    np.testing.assert_equal(evaluate(wanted, np.float32, 1.0, 0.0, boundscheck=False), list(wanted.values()))


def test_without_checks_integers_wrap_and_floats_saturate(target):
    wanted = {"np.uint8(1) + x": 45, "np.int8(x)": 44, "x << 62": 0, "x * 2**62 + 1": 1, "np.uint8(y)": 255}
    wanted |= {"np.uint8(-y)": 0, "int(y)": 2**63 - 1, "round(-y)": -(2**63), "int(y * 0 / 0)": 0}
    assert evaluate(wanted, np.int64, 300, 1e30, boundscheck=False) == list(wanted.values())


def test_floats_on_either_side_of_32_bits_become_exact_integers(target):
    numbers = {"x": 2**31, "-x": -(2**31), "x - 128": 2**31 - 128, "-x - 256": -(2**31) - 256, "x * x": 2**62}
    expressions = [f"int({number})" for number in numbers]
    assert evaluate(expressions, np.int64, np.float32(2**31)) == list(numbers.values())


def test_constants_keep_their_digits_until_they_meet_a_type(target):
    wanted = {"x + (2**70 >> 68)": 5, "x * math.floor(16777217.5)": 16777217, "x * int(1e300 / 1e299)": 10}
    wanted |= {
        "x + int('ff', 16)": 256,
        "x + math.factorial(30) // math.factorial(29)": 31,
        "x * round(2.5)": 2,
    }
    wanted |= {"x * np.int32(np.float64(2) * 3)": 6, "x + (True + True)": 3, "x + (float('inf') > 1e308)": 2}
    assert evaluate(wanted, np.int64, np.int32(1)) == list(wanted.values())


def test_python_floats_can_be_float32(target, device):
    inexact = (
        "x / 4",
        "math.sqrt(x)",
        "math.sqrt(y)",
        "y * 0.5",
        "np.sqrt(x)",
        "np.sqrt(4.0) * x",
        "np.where(x, 1.0, 0)",
    )
    options = {"default_float": np.float32} if "fp64" in device.features else {}
    assert evaluate(inexact, np.float32, 16, np.int32(9), **options) == [4, 4, 3, 4.5, 4, 32, 1]
    compiled = kernel_of(*inexact, **options).compile(np.zeros(7, np.float32), 16, np.int32(9))
    assert "double" not in compiled.opencl_c


def test_python_floats_are_float32_without_fp64():
    forms = [f"{{0}} {symbol} {{1}}" for symbol in ("+", "*", "/", "//", "%")] + ["math.atan2({0}, {1})"]
    cases = [
        Case(
            f"np.float32({form.format('float(x)', 'y')})",
            (np.float32, int),
            4,
            f"np.float32({form.format('x', 'np.float32(np.int64(y))')})",
        )
        for form in forms
    ]
    cases += [Case(f"float(x) {symbol} y", (np.float32, int)) for symbol in ("<", "==", ">=")]
    cases += [Case(f"{name}(float(x))", (np.float32,), domain="abs(x) < 1e18") for name in ("round", "int")]
    with cl.use_device("baseline"):
        check(cases)


@pytest.mark.parametrize("without", [(), ("fma",)], ids=["as it is", "without fma"])
def test_a_gpu_with_inexact_division_gives_the_nearest_quotient_and_root(device, without, monkeypatch):
    def divide(out, a, b):
        i = clc.global_id()
        out[0, i], out[1, i], out[2, i] = a[i] / b[i], np.sqrt(a[i]), a[i] / 41

    def mistakes():
        out = np.zeros((3, len(a)), np.float32)
        with cl.use_device(gpu):
            clc.kernel(divide)(out, a, b, global_size=len(a))
        same = (out.view(np.int32) == wanted.view(np.int32)) | (np.isnan(out) & np.isnan(wanted))
        return np.count_nonzero(~same, axis=1)

    gpu = device.restricted(type="gpu", without=["correctly_rounded_divide_sqrt", *without])
    random, whole = np.random.default_rng(0), np.arange(1, 4000)
    ends = [0.0, -0.0, 1.0, -3.0, math.inf, -math.inf, math.nan]
    wide = random.normal(size=(2, 9000)) * 10.0 ** random.integers(-12, 12, (2, 9000))
    parts = [whole, whole], [whole**2, whole], [whole * 41, whole], wide, np.meshgrid(ends, ends)
    a, b = np.hstack([np.reshape(part, (2, -1)) for part in parts]).astype(np.float32)
    with np.errstate(all="ignore"):
        wanted = np.array([a / b, np.sqrt(a), a / 41])
    assert not mistakes().any()
    if device._state.on_cpu:  # It imitates the errors that the correction is for.
        monkeypatch.setattr(quotients._Corrector, "residual", lambda *_: quotients._single(0.0))
        assert mistakes().all()


def test_comparisons_need_no_float64(target):
    relations = (
        "x > y",
        "x == y",
        "y < x",
        "x > 16777216.5",
        "y < np.float64(16777216.5)",
        "int(x) > float(y)",
    )
    assert evaluate(relations, bool, np.int32(2**24 + 1), np.float32(2**24)) == [
        True,
        False,
        True,
        True,
        True,
        True,
    ]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("np.uint8(x) + 256", "the constant 256 does not fit uint8"),
        ("np.uint8(x) * -1", "the constant -1 does not fit uint8"),
        ("x & 2**64 - 1", "Use np.uint64"),
        ("np.int8(math.nan)", "does not fit int8"),
        ("x + 9**9**9", "more than 65536 bits"),
        ("x * 1.5 + 10**5000", "about 5001 digits"),
        ("x * 1j", "needs a real number"),
        ("math.sqrt(x * 1j)", r"math.sqrt\(\) needs a real number"),
        ("min(x, 1j)", "needs a real number"),
        ("math.gcd(x, 2.0)", "an integer is needed here, not float"),
        ("np.sqrt(None)", "a number is needed here, not None"),
        ("np.add(x, x, where=True)", "no option but dtype"),
        ("np.where(x)", "a condition and two choices"),
        ("round(x * 0.5, x)", "known at compile time"),
        ("clc.popcount(x * 0.5)", "takes integers"),
        ("x.dtype", "Only NumPy's numbers have it"),
        ("np.int32(x).view(np.int8)", "another size"),
        ("np.int32(x).astype('U3')", "no numbers of dtype"),
        ("float('pi')", "could not convert"),
        ("math.sin(x, x)", "takes 1 argument"),
    ],
)
def test_refusals_name_the_cause(device, expression, message):
    with pytest.raises(clc.CompileError, match=message):
        kernel_of(expression).compile(np.zeros(1, np.float32), 3)


@pytest.mark.parametrize(
    "expression", ["np.float64(x)", "np.sqrt(x)", "x * y", "y * np.float64(2)", "np.where(x, x, y)"]
)
def test_a_real_need_for_float64_names_its_line(expression):
    with (
        cl.use_device("baseline"),
        pytest.raises(clc.CompileError, match=r"(?s)float64.*fp64.*line 2.*float32"),
    ):
        kernel_of(expression).compile(np.zeros(1, np.float32), np.int32(1), np.float32(1))


def test_common_operations_cost_what_they_would_by_hand(device):
    code = (
        kernel_of("x ** 2", "x ** 0.5", "x ** -1.5", "y // 3", "y % 8", "y << 2")
        .compile(np.zeros(6, np.float32), np.float32(1), 1)
        .opencl_c
    )
    assert "pow(" not in code and "double" not in code and "rsqrt(" in code
