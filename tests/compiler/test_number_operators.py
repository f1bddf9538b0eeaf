"""Operators, ufuncs and casts give CPython's and NumPy's values and types for every pair of types."""

import itertools

import numpy as np
import pytest

import cl_compiler as clc
import cl_core as cl
from compiler.number_oracle import (
    CLASSES,
    COMPLEXES,
    DOUBLE,
    FLOATS,
    INTEGERS,
    TYPED,
    WEAK,
    Case,
    check,
    define,
    is_valid,
)

UFUNCS = sorted(
    {each.__name__ for each in vars(np).values() if isinstance(each, np.ufunc) and not each.signature}
    - {"isnat"}
)
SYMBOLS = ("+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "|", "^", "==", "!=", "<", "<=", ">", ">=")
UNARY = [f"np.{name}(x)" for name in UFUNCS if getattr(np, name).nin == 1] + ["-x", "+x", "~x", "abs(x)"]
OPERATORS = [f"x {symbol} y" for symbol in SYMBOLS] + ["divmod(x, y)"]
BINARY = [f"np.{name}(x, y)" for name in UFUNCS if getattr(np, name).nin == 2]
PAIRS = list(itertools.product(CLASSES, repeat=2))

EXACT = (
    *(
        "+",
        "-",
        "*",
        "%",
        "add",
        "subtract",
        "multiply",
        "square",
        "remainder",
        "fmod",
        "modf",
        "frexp",
        "ldexp",
    ),
    *("negative", "positive", "conjugate", "abs", "absolute", "fabs", "sign", "copysign", "heaviside"),
    *("floor", "ceil", "trunc", "rint", "nextafter", "spacing", "maximum", "minimum", "fmax", "fmin"),
)
ORDERS = {"<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal"}
EXTREMES = ("maximum", "minimum", "fmax", "fmin")

# NumPy's own complex expm1, log1p and exp2 lose digits or special values; test_number_functions.py has them.
MODERATE = "1e-2 < abs(x.real) < 20 and 1e-2 < abs(x.imag) < 20"
COMPLEX_DOMAINS = {
    **dict.fromkeys(["expm1", "log1p", "exp2"], MODERATE),
    **dict.fromkeys(
        ["**", "power", "float_power"], "(x == 0 or 0.05 < abs(x) < 10) and (y == 0 or 1e-6 < abs(y) < 10)"
    ),
    **dict.fromkeys(
        ["*", "multiply", "square", "/", "divide", "reciprocal", "sign"],
        "not any(0 < abs(part) < 1e-4 or 1e9 < abs(part) < math.inf"
        " for z in (x, y or 1) for part in (float(z.real), float(z.imag)))",
    ),
}


def case(expression, *classes):
    """How closely, and where, an operator or ufunc must agree."""
    name = expression.split()[1] if expression[:2] == "x " else expression.removeprefix("np.").split("(")[0]
    made = Case(expression, classes, 0 if name in EXACT or name[1:] == "x" else 16)
    if name in EXTREMES:
        made = made._replace(signed_zero="False")
    elif name == "nextafter":  # Between zeros of float16, NumPy's versions differ.
        made = made._replace(signed_zero="x != y")
    if set(classes) & {complex, *COMPLEXES}:
        if name in COMPLEX_DOMAINS:
            made = made._replace(domain=COMPLEX_DOMAINS[name], by_modulus=True, ulps=16)
        if name in ("**", "power", "float_power", "expm1", "log1p", "exp2"):
            made = made._replace(ulps=200, signed_zero="False")
        if name == "arccosh" and np.isnan(np.arccosh(complex(0, np.nan)).imag):  # NumPy 2.1, against C.
            made = made._replace(domain="not (x.real == 0 and np.isnan(x.imag))")
        if name in ("abs", "absolute"):
            made = made._replace(ulps=4)
        if name in ORDERS and not set(classes) <= set(
            WEAK
        ):  # NumPy's scalars disagree with its ufuncs on NaN.
            made = made._replace(oracle=f"np.{ORDERS[name]}(x, y)")
        elif classes == (complex, np.float64) and expression[:2] == "x ":  # float64 is a subclass of float.
            made = made._replace(oracle=expression.replace("x", "np.complex128(x)"))
        # C99 leaves the sign of a zero open beside a NaN, and in some cases beside an infinity.
        if name not in EXACT and made.signed_zero == "True":
            made = made._replace(signed_zero="np.isfinite(x) and np.isfinite(y or 0)")
    elif name in ("**", "<<") and set(classes) <= {int, bool}:
        made = made._replace(domain="0 <= y < 200")
    elif name in ("**", "power"):  # NumPy sometimes takes a square root, whose special values differ.
        made = made._replace(domain="not (y == 0.5 and (np.signbit(x) and not 1e-7 < -x < 6e4))")
    elif name in ("logaddexp", "logaddexp2"):
        made = made._replace(domain="not -3 < max(x, y) < 0")  # The sum cancels.
    elif name == "reciprocal" and classes[0] not in (float, *FLOATS):
        made = made._replace(domain="x != 0")  # NumPy converts an infinity to an integer.
    return made


def test_every_unary_loop(target):
    """The types that reach a loop by conversion are covered by one function of each sort."""
    native = [
        case(expression, cls)
        for expression in UNARY
        for cls in CLASSES
        if expression[:3] != "np."
        or expression in ("np.sqrt(x)", "np.signbit(x)", "np.square(x)")
        or (cls in TYPED and any(row[0] == np.dtype(cls).char for row in eval(expression[:-3]).types))
    ]
    check(native)


def test_every_binary_loop(target):
    native = [
        case(expression, cls, cls)
        for expression in BINARY
        for cls in TYPED
        if any(row[:2] == 2 * np.dtype(cls).char for row in eval(expression[:-6]).types)
    ]
    scalings = itertools.product((*FLOATS, int), (np.int8, np.int64, int))
    check(native + [case("np.ldexp(x, y)", *pair) for pair in scalings])


def test_operators_between_python_numbers(target):
    pairs = itertools.product(WEAK, repeat=2)
    check(case(expression, *pair) for pair in pairs for expression in OPERATORS)


def test_every_pair_of_types_meets_as_in_numpy(target):
    cases = [case(expression, *pair) for pair in PAIRS for expression in ("x - y", "x <= y")]
    # The rest of the operators and ufuncs take turns, with Python's numbers and NumPy's.
    cases += [case(expression, *pair) for pair, expression in zip(PAIRS, itertools.cycle(OPERATORS + BINARY))]
    check(cases)


@pytest.mark.slow
@pytest.mark.parametrize("expression", UNARY + OPERATORS + BINARY)
def test_every_function_of_every_pair_of_types(target, expression):
    check(case(expression, *classes) for classes in (zip(CLASSES) if expression in UNARY else PAIRS))


def test_what_python_or_numpy_lacks_is_refused(device):
    classes = (np.bool_, np.int64, np.uint64, np.float32, np.complex64, *WEAK)
    cases = [Case(expression, (cls,)) for expression in UNARY for cls in classes]
    cases += [
        Case(expression, pair) for expression in OPERATORS for pair in itertools.product(classes, repeat=2)
    ]
    cases += [Case(expression, (cls, cls)) for expression in BINARY for cls in classes]
    kernels = {}
    for each in itertools.filterfalse(is_valid, cases):
        if each.expression not in kernels:
            kernels[each.expression] = clc.kernel(
                define(f"def generated(x, y=None):\n    {each.expression}\n")
            )
        with pytest.raises(clc.CompileError, match=r"(NumPy|Python) has no"):
            kernels[each.expression].compile(*(cls(1) for cls in each.classes))
    assert len(kernels) > 50


def test_pairs_that_meet_in_double_precision_name_the_missing_feature():
    kernel = clc.kernel(define("def generated(x, y):\n    x * y\n"))
    single = [cls(1) for cls in TYPED if cls not in DOUBLE]
    with cl.use_device("baseline"):
        for x, y in itertools.product(single, repeat=2):
            if type(x * y) in DOUBLE:
                with pytest.raises(clc.CompileError, match=rf"(?s){(x * y).dtype}.*fp64.*line 2"):
                    kernel.compile(x, y)


def cast(source, cls):
    name = cls.__name__ if cls in WEAK else f"np.{cls.__name__}"
    made = Case(f"{name}(x)", (source,))
    if cls in (int, *INTEGERS) and source in (float, *FLOATS, *COMPLEXES):
        info = np.iinfo(cls)
        clamped = f"min(max(float(x.real), {info.min}), {info.max})"
        return made._replace(oracle=f"{name}({clamped} if x.real == x.real else 0)")
    if cls in INTEGERS and source is int:
        return made._replace(oracle=f"np.int64(x).astype({name})")
    if source is int:
        return made._replace(oracle=f"{name}(np.int64(x))")  # NumPy would round twice, through float64.
    return made


def test_casts_wrap_integers_and_saturate_floats(target):
    check(cast(source, cls) for source, cls in PAIRS if source not in COMPLEXES or cls not in (int, float))


@pytest.mark.parametrize("fastmath", [False, True])
def test_every_float16_and_every_tie_between_two_converts_exactly(target, device, fastmath):
    @clc.kernel(fastmath=fastmath)
    def convert(halves, wide, widened, packed, rounded):
        i = clc.global_id()
        widened[i] = halves[i]
        for k in range(len(wide)):
            packed[k, i], rounded[k, i] = wide[k, i], np.float16(wide[k, i])

    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    halves = halves[abs(halves) < 65504] if fastmath else halves
    for dtype in (np.float32, np.float64)[: 1 + ("fp64" in device.features)]:
        with np.errstate(all="ignore"):
            below = np.nextafter(halves, np.float16(0)).astype(dtype)
            ties = np.where(np.isinf(halves), np.copysign(dtype(65520), below), (below + halves) / 2)
            wide = np.stack([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties), ties / 3])
            wanted = wide.astype(np.float16)
        widened, packed, rounded = np.zeros_like(wide[0]), np.zeros_like(wanted), np.zeros_like(wide)
        convert(halves, wide, widened, packed, rounded, global_size=len(halves))
        np.testing.assert_array_equal(widened, halves)
        np.testing.assert_array_equal(packed, wanted)
        np.testing.assert_array_equal(rounded, wanted)


def test_narrow_integers_wrap_before_they_are_used(target):
    """NVIDIA's driver computes 16 bits in 32, and has been seen to keep the carry."""
    results = (
        "abs(x)",
        "-x",
        "0 - x",
        "~x + 1",
        "x // -1",
        "x * -1",
        "abs(x - y)",
        "max(x, -x)",
        "x * y",
        "x + y",
    )
    results += ("np.int16(-np.int32(x))", "np.int16(-np.uint16(x))", "np.int16(abs(int(x)))", "~(x - 1)")
    results += ("x << 1", "np.where(y > 0, -x, x)", "x // y")
    uses = ("np.int64({})", "({}) > 5", "({}) >> 1", "({}) >= int(y) * 3")
    forms = [use.format(result) for result in results for use in uses]
    cases = [Case(form, (cls, cls)) for form in forms for cls in (np.int8, np.int16)]
    check(cases + [Case(f"np.int64({result})", (np.int32, np.int32)) for result in results])


def test_constant_exponents_keep_the_meaning_of_pow(target):
    exponents = (0, 1, 2, 3, 7, 16, 17, -1, -2, -12, 0.5, -0.5, 1.5, -1.5, 2.5, -2.5, 0.25, 2.0)
    domain = "not 0 < abs(x) < 1e-3"  # A reciprocal of a denormal product loses digits.
    cases = [Case(f"x ** {n}", (cls,), 16, domain=domain) for cls in (*FLOATS, float) for n in exponents]
    cases += [Case(f"x ** {n}", (cls,)) for cls in (np.int8, np.uint64, int) for n in (0, 1, 2, 5, 63)]
    cases += [Case(f"x ** {n}", (int,), 16) for n in (-1, -3)]
    cases += [Case("2 ** x", (cls,), 16, domain="0 <= x < 99") for cls in (np.int32, int, np.float32, float)]
    cases += [
        Case(f"x ** {n}", (cls,), 32, domain="0.01 < abs(x) < 99", signed_zero="False", by_modulus=True)
        for cls in (np.complex64, complex)
        for n in (0, 1, 2, 3, 5, -2)
    ]
    check(cases)


def test_constant_operands(target):
    forms = (
        "x // 7",
        "x % 7",
        "x // -4",
        "x % -4",
        "x // 8",
        "x % 1",
        "x // -1",
        "x << 3",
        "x >> 70",
        "7 - x",
    )
    cases = [Case(form, (cls,)) for form in forms for cls in (np.int8, np.int64, int)]
    cases += [
        Case(form, (np.uint32,)) for form in ("x // 0", "x % 0", "x << 32", "x * 0xFFFFFFFF", "np.fmod(x, 5)")
    ]
    constants = ("-1", "300", "2**63", "2**64", "-(2**70)", "2.5", "0.1", "math.nan", "math.inf", "2**53 + 1")
    forms = ("x < {}", "{} <= x", "x == {}")
    cases += [
        Case(form.format(constant), (cls,))
        for cls in (np.uint8, np.uint64, np.int32, np.float32, int, float)
        for constant in constants
        for form in forms
    ]
    forms = (
        "x * 0.1",
        "x + 1e300",
        "x + 0.0",
        "x - 0",
        "x * 0",
        "np.maximum(x, 1)",
        "np.minimum(math.nan, x)",
    )
    check(cases + [Case(form, (cls,)) for form in forms for cls in FLOATS])


def test_min_and_max_are_pythons_in_the_joined_type(target):
    pairs = [(cls, cls) for cls in (np.bool_, np.uint8, np.int64, np.float16, np.float32, int, float)]
    pairs += [(np.int8, np.uint32), (int, np.uint8), (np.uint64, int), (np.float32, float), (int, float)]
    cases = []
    for name, pair in itertools.product(("min", "max"), pairs):
        joined = "type(x + y)" if set(pair) <= set(WEAK) else "np.result_type(x, y).type"
        cases.append(Case(f"{name}(x, y)", pair, oracle=f"{joined}({name}(x, y))"))
    check(cases)
