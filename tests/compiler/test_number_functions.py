"""math, cmath, NumPy's other functions, methods of numbers, scipy.special and OpenCL's extras."""

import cmath
import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

import cl_compiler as clc
from compiler import number_oracle
from compiler.number_oracle import COMPLEXES, FLOATS, INTEGERS, Case, check

OF_ONE_FLOAT = (
    *(
        "acos",
        "acosh",
        "asin",
        "asinh",
        "atan",
        "atanh",
        "cbrt",
        "cos",
        "cosh",
        "degrees",
        "erf",
        "erfc",
        "exp",
    ),
    *("exp2", "expm1", "fabs", "gamma", "log", "log10", "log1p", "log2", "radians", "sin", "sinh", "sqrt"),
    *("tan", "tanh"),
)
OF_TWO_FLOATS = ("atan2", "copysign", "fmod", "hypot", "log", "pow", "remainder")
OF_COMPLEX = (
    *("acos", "acosh", "asin", "asinh", "atan", "atanh", "cos", "cosh", "exp", "log", "log10", "sin", "sinh"),
    *("sqrt", "tan", "tanh"),
)


def allow_for_gamma(case):
    """PoCL's gamma loses the sign of a result that underflows."""
    return case._replace(signed_zero="x > -30") if ".gamma(" in case.expression else case


def test_math_gives_python_floats_and_keeps_float32(target):
    calls = [(f"math.{name}(x)", 1) for name in OF_ONE_FLOAT] + [
        (f"math.{name}(x, y)", 2) for name in OF_TWO_FLOATS
    ]
    cases = [Case(call, (float,) * count, 16) for call, count in calls]
    cases += [Case(call, (np.float32,) * count, 16, f"np.float32({call})") for call, count in calls]
    cases = list(map(allow_for_gamma, cases))
    cases += [Case("math.sqrt(x)", (cls,), 4) for cls in (bool, int, np.uint8, np.int64, np.float64)]
    cases += [
        Case("math.sin(x)", (np.float16,), 4, "np.float32(math.sin(x))"),
        Case("math.atan2(x, y)", (np.float32, np.int32), 16, "np.float32(math.atan2(x, y))"),
        Case("math.atan2(x, y)", (np.float32, np.float64), 16),
        Case("math.hypot(x, y, 3)", (float, float), 8),
        Case("math.hypot(x)", (float,)),
        Case("math.lgamma(x)", (float,), 64, domain="x > 2.5 or 0 < x < 0.6"),
        Case("math.nextafter(x, y)", (float, float)),
        Case("math.ldexp(x, y)", (float, int)),
        Case("math.isclose(x, y)", (float, float)),
        Case("math.isclose(x, y, rel_tol=0.3, abs_tol=0.25)", (float, float)),
    ]
    cases += [Case(f"math.{name}(x)", (float,)) for name in ("frexp", "modf", "ulp")]
    cases += [
        Case(f"{name}(x)", (cls,), domain="abs(float(x)) < 2**53")
        for name in (
            "math.floor",
            "math.ceil",
            "math.trunc",
            "round",
            "math.isnan",
            "math.isinf",
            "math.isfinite",
        )
        for cls in (float, np.float32, int)
        if (name, cls) != ("math.trunc", np.float32)
    ]
    check(cases + [Case(f"math.{name}(x)", (np.float32,)) for name in ("isnan", "isinf", "isfinite")])


def test_integer_functions(target):
    check(
        [
            *(Case(f"math.{name}(x, y)", (int, int)) for name in ("gcd", "lcm")),
            Case("math.gcd(x, y, 12)", (np.int16, np.uint8)),
            Case("math.gcd(x)", (int,)),
            *(Case("math.isqrt(x)", (cls,)) for cls in (int, np.uint64, np.int8)),
            Case("math.isqrt(x * x - y)", (int, bool), domain="0 < abs(x) < 3e9"),
            Case("math.factorial(x)", (int,), domain="x < 200"),
            Case("math.perm(x, y)", (int, int), domain="y < 200"),
            Case("math.comb(x, y)", (int, int), domain="y < 200 and math.comb(x, y) < 2**63"),
            *(Case(f"pow(x, y, {modulus})", (int, int)) for modulus in (1, 97, -1000, 2**63 - 25, -(2**63))),
            *(Case(f"x.{name}()", (int,)) for name in ("bit_length", "bit_count")),
            Case("x.bit_count()", (np.int8,)),
            Case("operator.index(x)", (np.uint16,)),
        ]
    )


def test_fsum_is_exact(target, device):
    @clc.kernel
    def add_rows(rows, out):
        i = clc.global_id()
        out[i] = math.fsum(rows[i])

    random = np.random.default_rng(0)
    dtype, reach = (np.float64, 1000) if "fp64" in device.features else (np.float32, 100)
    scales = 2.0 ** (random.integers(-reach, reach, (200, 8)) // random.choice([1, 20], (200, 1)))
    rows = (random.normal(size=(200, 8)) * scales).astype(dtype)
    rows[:, -2:] = -np.take_along_axis(rows[:, :-2], np.argsort(-abs(rows[:, :-2]))[:, :2], axis=1)
    rows[:4] = 0
    rows[1, :3] = 1, np.finfo(dtype).eps / 2, 2.0**-reach  # The last term breaks a tie.
    rows[2:4, 0] = math.inf, math.nan
    out = np.ones(len(rows), dtype)
    add_rows(rows, out, global_size=len(rows))
    wanted = np.array([math.fsum(row) for row in rows], dtype)
    wanted[1] = 1 + np.finfo(dtype).eps
    np.testing.assert_equal(out, wanted)


def test_rounding_to_places(target):
    cases = [Case(f"round(x, {places})", (int,)) for places in (2, 0, -1, -3, -18)]
    cases += [Case(f"round(x, {places})", (float,)) for places in (0, 1, 5, -1)]
    cases += [
        Case("round(x / 1000, 2)", (int,), domain="abs(x) < 2**53"),
        Case("round(x / 40, 2)", (np.int8,)),
    ]
    cases += [
        Case(f"np.round(x, {n})", (cls,), 4) for n in (0, 2, -1) for cls in (*FLOATS, np.complex64, float)
    ]
    cases += [
        Case("np.round(x, -1)", (np.int16,), domain="abs(int(x)) < 32760"),
        Case("x.round(1)", (np.float64,)),
    ]
    check(cases)


def test_cmath(target):
    finite = "cmath.isfinite(x)"
    cases = [Case(f"cmath.{name}(x)", (complex,), 16, signed_zero=finite) for name in OF_COMPLEX]
    # For a zero beside a NaN, cmath still has values that C has since corrected.
    domain = "not (0 < min(abs(x.real), abs(x.imag)) < 1e-300 or cmath.isnan(x) and 0 in (x.real, x.imag))"
    cases = [each._replace(domain=domain) for each in cases]
    cases += [
        Case(f"cmath.{name}(x)", (complex,), 8) for name in ("phase", "polar", "isnan", "isinf", "isfinite")
    ]
    cases += [
        Case("cmath.sqrt(x)", (np.complex64,), 8, "np.sqrt(x)", signed_zero=finite),
        Case("cmath.sqrt(x)", (np.float32,), 8, "np.complex64(cmath.sqrt(x))"),
        Case("cmath.log(x, 3)", (complex,), 16, domain=finite, signed_zero="False", by_modulus=True),
        Case("cmath.rect(x, y)", (float, float), 8, signed_zero="math.isfinite(x + y)"),
        Case(
            "cmath.isclose(x, y, rel_tol=0.3)",
            (complex, complex),
            domain="not 1e300 < abs(x.real) < math.inf",
        ),
        *(Case("complex(x, y)", pair) for pair in ((float, int), (complex, float), (complex, complex))),
        Case("np.complex64(x, y)", (np.float32, np.float32)),
    ]
    check(cases)


def test_complex_expm1_and_log1p_keep_their_digits_near_zero(target):
    series = {"expm1": "z + z * z / 2 + z**3 / 6", "log1p": "z - z * z / 2 + z**3 / 3"}
    check(
        Case(
            f"np.{name}(x * 2.0**-30)",
            (cls,),
            8,
            f"type(x)((lambda z: {terms})(complex(x) * 2.0**-30))",
            "1e-6 < abs(x) < 200",
            "False",
            by_modulus=True,
        )
        for name, terms in series.items()
        for cls in COMPLEXES
    )


def test_complex_expm1_has_the_special_values_of_the_array_api(target):
    inf, nan = math.inf, math.nan
    table = [
        *(
            (0.0, 0.0, 0.0, 0.0),
            (1, inf, nan, nan),
            (1, nan, nan, nan),
            (inf, 0.0, inf, 0.0),
            (-inf, 1, -1, 0.0),
        ),
        *((inf, 2, -inf, inf), (-inf, inf, -1, 0.0), (inf, inf, inf, nan), (-inf, nan, -1, 0.0)),
        *((inf, nan, inf, nan), (nan, 0.0, nan, 0.0), (nan, 1, nan, nan), (-0.0, 0.0, 0.0, 0.0)),
    ]
    given, wanted = np.array(table, np.float32).view(np.complex64).T
    found = np.zeros(len(table), np.complex64)

    @clc.kernel
    def expm1(given, found):
        found[clc.global_id()] = np.expm1(given[clc.global_id()])

    expm1(given, found, global_size=len(table))
    assert list(map(str, found)) == list(map(str, wanted))


def test_numpy_functions_that_are_not_ufuncs(target):
    some = (np.bool_, np.int16, np.float16, np.float32, np.complex64, int, float, complex)
    forms = (
        "np.real(x)",
        "np.imag(x)",
        "x.real",
        "x.imag",
        "x.conjugate()",
        "np.isreal(x)",
        "np.iscomplex(x)",
    )
    forms += ("np.isposinf(x)", "np.isneginf(x)", "np.nan_to_num(x)", "x.item()", "x.astype(np.float32)")
    cases = [Case(form, (cls,)) for form in forms for cls in some]
    cases += [Case(form, (cls,), 8) for form in ("np.angle(x)", "np.angle(x, deg=True)") for cls in some[2:]]
    cases += [Case("np.sinc(x)", (cls,), 16, domain="abs(x) < 0.9") for cls in (np.float32, float)]
    cases += [Case("np.where(x, x, y)", (cls, other)) for cls in some for other in (np.float32, float, bool)]
    cases += [
        Case("np.fix(x)", (np.float32,)),
        Case("np.nan_to_num(x, nan=1, posinf=2, neginf=-3)", (np.float32,)),
        Case("np.isclose(x, y, rtol=0.3)", (np.float32, np.float32)),
        Case("np.isclose(x, y, equal_nan=True)", (np.complex64, np.complex64)),
        Case("np.isclose(x, y)", (np.float32, int)),
        Case("np.clip(x, y, 5)", (np.float32, np.float32), signed_zero="False"),
        Case("np.clip(x, -y, y)", (np.int8, int), domain="y >= 0"),
        Case("np.clip(x, -5, 1000)", (np.uint8,)),
        Case("np.clip(x, 0, 2**70)", (np.uint64,)),
        Case("np.clip(x, 1, 2.5)", (float,)),
        Case("x.clip(max=3)", (np.int32,)),
        Case("np.add(x, y, dtype=np.float32)", (np.int8, np.int8)),
        Case("x.view(np.uint32)", (np.float32,)),
        Case("x.view(np.float16)", (np.int16,)),
        *(Case("x.is_integer()", (cls,)) for cls in (float, np.float32, np.int8)),
    ]
    check(cases)


def test_scipy_special(target, monkeypatch):
    monkeypatch.setitem(number_oracle.NAMESPACE, "special", pytest.importorskip("scipy.special"))
    domains = {"erf": "True", "erfc": "True", "gamma": "True", "gammaln": "x > 2.5", "expit": "True"}
    domains |= {"logit": "True", "ndtr": "not x < -3"}
    cases = [
        Case(f"special.{name}(x)", (cls,), 64, domain=domain)
        for name, domain in domains.items()
        for cls in (np.float32, float)
    ]
    check([*map(allow_for_gamma, cases), Case("special.xlogy(x, y)", (np.float32, np.float32), 8)])


def test_extras_agree_with_their_host_versions(target):
    cases = [Case(f"clc.{name}(x)", (cls,)) for name in ("popcount", "clz") for cls in (*INTEGERS, int)]
    cases += [Case("clc.mul_hi(x, y)", (cls, cls)) for cls in (*INTEGERS, int)]
    cases += [Case("clc.fma(x, y, -(x * y))", (cls, cls)) for cls in (*FLOATS, float)]
    check(cases + [Case("clc.rsqrt(x)", (cls,), 4) for cls in (*FLOATS, float, int)])


def test_extras_on_the_host():
    assert (clc.popcount(-1), clc.popcount(np.int8(-1)), clc.clz(np.uint16(1)), clc.clz(0)) == (64, 8, 15, 64)
    assert (clc.mul_hi(2**62, -8), clc.mul_hi(np.uint8(200), 200), clc.rsqrt(4)) == (-2, 156, 0.5)
    assert clc.fma(0.1, 10, -1) == Fraction(0.1) * 10 - 1
    # Through float64, this tie would round to even, downwards.
    assert clc.fma(np.float32(1 + 2**-12), np.float32(1 + 2**-12), 2.0**-80) == 1 + 2**-11 + 2**-23
    assert clc.popcount(np.array([3, 7], np.uint8)).tolist() == [2, 3]
    assert cmath.isnan(clc.fma(math.inf, 0, 1))
    with pytest.raises(TypeError, match="takes integers"):
        clc.popcount(1.5)


def test_sines_of_float32_keep_their_digits_at_every_size(target):
    @clc.kernel
    def sines(x, out):
        i = clc.global_id()
        out[0, i], out[1, i] = np.sin(x[i]), np.cos(x[i])

    # The first three are the float32 nearest to a multiple of a quarter turn.
    hard = [float.fromhex(text) for text in ("0x1.f37c8ap95", "0x1.47d0fep34", "0x1.f9cbe2p7")]
    spread = np.random.default_rng(0).integers(1 << 23, 255 << 23, 4000, np.uint32).view(np.float32)
    x = np.float32([*hard, *(2 * one for one in hard), 0, math.pi, math.inf, math.nan, *spread])
    x = np.concatenate([x, -x])
    out = np.zeros((2, len(x)), np.float32)
    sines(x, out, global_size=len(x))
    with np.errstate(invalid="ignore"):
        wanted = np.float32([np.sin(np.float64(x)), np.cos(np.float64(x))])
    np.testing.assert_allclose(out, wanted, rtol=4 * 2.0**-23)
    assert np.signbit(out[0, x == 0]).tolist() == [False, True]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_results_that_a_float_can_hold_are_exact(device, dtype):
    if dtype is np.float64 and "fp64" not in device.features:
        pytest.skip("needs fp64")

    @clc.kernel
    def apply(function, x, y):
        i = clc.global_id()
        x[i] = function(x[i], y[i])

    limit = 2 << np.finfo(dtype).nmant
    powers = [(base, n, base**n) for base in range(-30, 3000) for n in range(54) if abs(base**n) < limit]
    powers += [(whole, 1 / n, base) for base, n, whole in powers if base > 0 and n in (2, 4, 8)]
    powers += [(2, n, 2.0**n) for n in range(-120, 120)] + [(2.25, 1.5, 3.375), (0.25, -2.5, 32)]
    pairs = list(itertools.combinations(range(1, 40), 2))
    for function, cases in [
        (lambda x, y: x**y, powers),
        (np.hypot, [(m * m - n * n, 2 * m * n, m * m + n * n) for n, m in pairs]),
        (lambda x, y: np.log2(x), [(2.0**n, 0, n) for n in range(-120, 120)]),
        (lambda x, y: np.log10(x), [(10**n, 0, n) for n in range(11)] * 4),
        (lambda x, y: math.gamma(x), [(n + 1, 0, math.factorial(n)) for n in range(10)] * 4),
    ]:
        x, y, wanted = np.array(cases, dtype).T.copy()
        apply(function, x, y, global_size=len(x))
        np.testing.assert_array_equal(x, wanted)
