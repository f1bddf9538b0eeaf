"""Python's floats, `math` and `cmath` raise in a kernel as in CPython, and NumPy's floats never do."""

import cmath
import itertools
import math

import numpy as np
import pytest

import cl_compiler as clc
import cl_core as cl
from cl_compiler.extend import infer
from compiler.number_oracle import define

EDGES = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 1e4, -1e4, math.inf, -math.inf, math.nan]
UNARY = "sqrt log log2 log10 log1p sin cos tan asin acos acosh atanh exp exp2 expm1 sinh cosh gamma lgamma"


def outcome(function, row, *numbers, **options):
    """The one result of a call, or the class and the first line of its exception."""
    out = np.zeros(1, np.result_type(numbers[0], np.complex64))
    try:
        with np.errstate(all="ignore"):
            function(row, out, *numbers, **options)
        cl.synchronize()
    except (ArithmeticError, ValueError) as error:
        return type(error), str(error).splitlines()[0]
    return out[0]


def compare(expressions, cases, prelude="pass", raises=True):
    """Each expression does what CPython does in each case, and fails in some of them if it `raises`."""
    lines = "".join(f"    if which == {row}: out[0] = {each}\n" for row, each in enumerate(expressions))
    function = define(f"def generated(which, out, x, y):\n    {prelude}\n{lines}")
    function.__globals__.update(math=math, cmath=cmath)
    compiled = clc.kernel(function)
    for row, expression in enumerate(expressions):
        failed = False
        for case in cases:
            wanted, found = outcome(function, row, *case), outcome(compiled, row, *case, global_size=1)
            if isinstance(wanted, tuple) or isinstance(found, tuple):
                failed = True
                assert isinstance(found, tuple) and found == wanted, f"{expression} with {case}"
            else:
                np.testing.assert_allclose(found, wanted, 1e-5, 1e-30, err_msg=f"{expression} with {case}")
        assert failed == raises, expression


def test_math_raises_for_the_arguments_that_cpython_refuses(device):
    cases = [(np.float32(x), 0.0) for x in EDGES]
    compare([f"math.{name}(x)" for name in UNARY.split()], cases)


def test_functions_of_two_numbers(device):
    cases = [tuple(map(np.float32, each)) for each in itertools.product(EDGES[:7] + EDGES[-3:], repeat=2)]
    compare(["math.pow(x, y)", "math.fmod(x, y)", "math.remainder(x, y)", "math.log(x, y)"], cases)


def test_pythons_floats_raise_for_a_zero_divisor_and_numpys_do_not(device):
    expressions = ["x / y", "x // y", "x % y", "divmod(x, y)[1]", "y ** -1.0", "y ** -abs(x)", "1 / y"]
    compare(expressions, [(3.0, 0.0), (3.0, -0.0), (3.0, 2.0)])
    compare(expressions, [(np.float32(3), np.float32(0))], raises=False)


def test_complex_numbers(device):
    cases = [(complex(*each), 0j) for each in ((0, 0), (1, 0), (1e4, 1), (0.5, -2))]
    compare(["cmath.log(x)", "cmath.exp(x)", "cmath.atanh(x)", "1 / x", "x ** -1", "cmath.cosh(x)"], cases)


def test_complex_powers_and_logarithms_of_zero_and_infinity(device):
    numbers = [0j, 1 + 0j, 2 + 0j, 1 + 1j, complex(math.inf, math.inf)]
    compare(["cmath.log(x, y) * 0"], list(itertools.product(numbers, numbers[:-1])))
    compare(["x ** y"], list(itertools.product(numbers[:-1], [*numbers[:-1], -1 + 0j])))
    compare(["x ** -1 == 3"], [(each, 0j) for each in numbers])


def test_constant_powers_and_moduli_overflow(with_fp64):
    compare(
        ["x ** 2 > 1", "x ** 3 > 1", "(-x) ** 2.0 > 1"], [(x, 0.0) for x in (2.0, 1e120, -1e200, math.inf)]
    )
    compare(["x ** 2 == 1", "x ** 3 == 1"], [(x, 0j) for x in (2j, 1e120j, 1e160 + 1j, 1e200 + 2e200j)])
    compare(["abs(x) > 1"], [(complex(x, x), 0j) for x in (2, 1e200, 1.7e308, math.inf)])
    compare(["x ** 2 > 1"], [(np.float64(1e200), 0.0)], raises=False)


def test_parts_and_roundings_of_a_python_float_are_pythons(device):
    expressions = ["1 / cmath.sqrt(x).imag", "1 / math.sqrt(x * x).conjugate()", "1 / round(math.sin(x), 2)"]
    compare(expressions, [(np.float32(x), 0) for x in (0, -4)])


def test_fsum_and_dist_take_their_items_as_floats(device):
    cases = [(np.float32(x), np.float32(y)) for x in (1, math.inf) for y in (2, -math.inf, math.nan)]
    compare(["math.fsum((x, y))"], cases)
    compare(["math.dist((x, y), (y, x))"], [(np.uint8(3), np.uint8(5))], raises=False)


def test_a_variable_raises_only_on_the_paths_where_it_is_pythons(device):
    prelude = "total = 0.0\n    for k in range(y): total += x"
    expressions = ["total / y", "1 / total", "1 / sum((x for k in range(y)), 0.0)"]
    compare(expressions, [(np.float32(0), 0), (np.float32(0), 2)], prelude)
    compare(["1 / max(x, 0.0)", "2.0 / math.sqrt(x * x)"], [(np.float32(x), 0) for x in (-1, 0, 2)])


def test_a_comparison_of_a_result_of_math_is_pythons_bool(device):
    compare(["(math.sqrt(x) < 9) + (math.sin(x) < 9)"], [(np.float32(4), 0)], raises=False)


def test_an_answer_that_a_kernel_cannot_hold_is_refused(device):
    @clc.kernel
    def awkward(out, x, y):
        out[0] = math.log(1 + math.exp(x)) + y**0.5

    out = np.zeros(1, np.float32)
    with pytest.raises(OverflowError, match=r"exp\(100.0\) is 2.68.*float32"):
        awkward(out, np.float32(100), 1.0, global_size=1)
    with pytest.raises(ValueError, match=r"\(-4.0\) \*\* \(0.5\) is complex"):
        awkward(out, np.float32(1), -4.0, global_size=1)


def test_float32_may_overflow_where_infinity_gives_pythons_answer(device):
    expressions = ["1 / (1 + 2 * math.exp(x))", "math.exp(x) > 5", "1 / math.cosh(x) ** 2"]
    compare(expressions, [(np.float32(x), 0) for x in (1, 50, 100, 1000)])


def test_float32_may_overflow_where_python_rounds_to_it_too(device):
    expressions = ["y * math.exp(x) > 3", "y + math.exp(x)", "(1 + math.exp(x)) ** -1"]
    expressions += ["1 / (1 + math.exp(x) + math.exp(y))"]
    compare(expressions, [(np.float32(x), np.float32(2)) for x in (1, 100)], raises=False)


def test_infinity_does_not_stand_in_where_it_would_change_the_answer(device):
    @clc.kernel
    def awkward(out, which, x, factor):
        if which == 0:
            out[0] = math.exp(x + 1) > math.exp(x)
        elif which == 1:
            out[0] = math.isinf(math.exp(x))
        elif which == 2:
            out[0] = 1 / (math.exp(x + 1) - math.exp(x))
        elif which == 3:
            out[0] = 1 / (math.exp(x) + math.sinh(-x))
        elif which == 4:
            out[0] = 1 / (1 + factor * math.exp(x))
        else:
            weights = np.array([math.exp(x)])
            out[0] = weights[0] / weights.sum()

    for which in range(6):
        with pytest.raises(OverflowError, match=r"does not fit float32"):
            awkward(np.zeros(1, np.float32), which, np.float32(100), 0.0, global_size=1)


def test_a_failure_on_a_float32_zero_says_that_it_may_be_an_underflow():
    @clc.kernel
    def normalise(out, x):
        out[0] = 1 / math.exp(x)

    with pytest.raises(ZeroDivisionError, match="below 1e-45"):
        normalise(np.zeros(1, np.float32), np.float32(-200), global_size=1)


def test_a_zero_square_may_give_an_infinite_quotient(device):
    compare(["math.sqrt(-1 / (x * x)) if x * x <= 0 else 1"], [(np.float32(x), 0) for x in (0, 2)])


def test_a_function_of_math_that_a_library_is_given_has_its_checks():
    single = [np.dtype(np.float32)]
    can_fail = [infer(function, single, cl.device())[1] for function in (math.sqrt, int, math.atan, np.sqrt)]
    assert can_fail == [True, True, False, False]


@pytest.mark.parametrize("options", [{"boundscheck": False}, {"fastmath": True}])
def test_options_remove_the_checks(options):
    def root(out, x):
        out[0] = math.sqrt(x)

    out = np.zeros(1, np.float32)
    assert "@log" in clc.kernel(root).compile(out, 1.0).ir
    assert "@log" not in clc.kernel(**options)(root).compile(out, 1.0).ir


def test_signs_prove_checks_away():
    def smooth(x, y):
        y = math.sqrt(max(y, 0.0)) if x <= 0 else math.log(x)
        return math.exp(-x * x) / math.sqrt(x * x + (x - y) ** 2 + 1e-3) + math.log(1 + abs(y))

    def steep(x, y):
        return math.exp(x * y)

    single = [np.dtype(np.float32)] * 2
    assert infer(smooth, single, cl.device()) == (np.float32, False)
    assert infer(steep, single, cl.device()) == (np.float32, True)


def test_a_gaussian_weight_needs_no_check():
    @clc.kernel
    def blur(out, x, width):
        for u in range(-3, 4):
            out[0] += math.exp(-(x * x) / (2 * width * width) - np.float32(u * u + 1) / 8)

    assert "@log" not in blur.compile(np.zeros(1, np.float32), np.float32(1), 0.5).ir


def test_a_long_float32_sum_keeps_its_digits(device):
    @clc.kernel
    def totals(out, a, b):
        out[0], out[1], out[2], out[3] = np.sum(a), a @ a, np.var(a[1:] - 1), np.mean(b)

    a = np.random.default_rng(0).random(300_001, np.float32) / 100 + np.float32(0.1)
    out, wide = np.zeros(4, np.float32), a.astype(float)
    totals(out, a, a[1:].reshape(-1, 30), global_size=1)
    np.testing.assert_allclose(out, [wide.sum(), wide @ wide, wide[1:].var(), wide[1:].mean()], 5e-6)


def test_a_guard_removes_only_the_checks_that_it_settles(device):
    tests = ["x > 0", "x >= 0", "x < 0", "not x <= 0", "x != 0", "x > -1", "-1 >= x", "not x < 0.5", "x == 0"]
    uses = ["math.sqrt(x)", "math.log(x)", "math.sqrt(-x)"]
    rows = [
        f"({uses[row % 3]} if {test} else {uses[(row + 1) % 3]}) + 1 / (x - 3)"
        for row, test in enumerate(tests)
    ]
    rows += ["math.log(max(x, 0.0))", "math.sqrt(min(x, 0.0))", "math.log(x * x)", "1 / (abs(x) + 0 * x)"]
    compare(rows, [(x, 0) for x in (*EDGES, -0.5)])
