"""A Python int keeps its value, or raises OverflowError: it is never narrowed or wrapped in silence."""

import math
import sys

import numpy as np
import pytest

import cl_compiler as clc
import cl_core as cl
from compiler.cpython_oracle import agree, i32, zeros
from compiler.number_oracle import define

LOWEST, HIGHEST = -(2**63), 2**63 - 1


def each_branch(statements, parameters):
    """A function whose first argument chooses one of some statements, which start on line 2."""
    lines = [f"    if which == {row}: {statement}\n" for row, statement in enumerate(statements)]
    return define(f"def generated(which, {parameters}):\n" + "".join(lines))


def outcome(function, *arguments, **options):
    """The arrays after a call, or the class and text of its exception."""
    arguments = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
    try:
        with np.errstate(all="ignore"):
            function(*arguments, **options)
        cl.synchronize()
    except (ArithmeticError, ValueError) as error:
        return type(error), str(error)
    return [each.tolist() for each in arguments if isinstance(each, np.ndarray)], ""


def compare(statements, parameters, cases):
    """Each statement does what CPython does in each case, and both raises and succeeds in some."""
    function = each_branch(statements, parameters)
    compiled = clc.kernel(function)
    for row, statement in enumerate(statements):
        raised = set()
        for case in cases:
            wanted, _ = outcome(function, row, *case)
            found, text = outcome(compiled, row, *case, global_size=1)
            np.testing.assert_equal(found, wanted, f"{statement} with {case}")
            assert not text or f"line {row + 2}" in text
            raised.add(bool(text))
        assert raised == {False, True}, statement


def test_a_python_int_must_fit_the_numpy_type_that_it_meets(target):
    statements = [
        "u8[0] %= int(k[0])",
        "u8[0] = int(k[0])",
        "u8[:] = int(k[0])",
        "u8[:] += int(k[0])",
        "u8[0] = np.uint8(int(k[0]))",
        "u8[0] = np.maximum(u8[1], int(k[0]))",
        "u8[0] = np.clip(u8[1], int(k[0]), 2000)",
        "u8[0] = np.array([1, int(k[0])], np.uint8)[1]",
        "u8[0] = np.full(2, int(k[0]), np.uint8)[1]",
        "u8[0] = clc.mul_hi(u8[1], int(k[0]))",
        "u8[0] = max(u8[1], int(k[0]))",
        "k[0] = np.uint64(int(k[0]))",
        "i8[0] = k[0]",
        "i8[0] += k[0]",
    ]
    arrays = np.uint8([5, 200]), np.int8([1, 2])
    compare(statements, "k, u8, i8", [(np.int64([k]), *arrays) for k in (-129, -1, 3, 127, 128, 255, 256)])


def test_a_float_must_fit_the_integer_that_it_becomes(target):
    statements = ["i64[0] = int(x[0])", "i64[0] = math.floor(x[0])", "i64[0] = round(x[0])", "i64[0] = x[0]"]
    statements += ["i32[0] = x[0]", "u8[0] = float(x[0])", "u8[0] = np.uint8(float(x[0]))"]
    numbers = math.nan, math.inf, -math.inf, -0.5, -1, 255.5, 256, 2**31, -(2**31), 2**63, LOWEST, 2**40
    arrays = np.int64([0]), i32(0), np.uint8([0])
    compare(statements, "x, i64, i32, u8", [(np.float32([x]), *arrays) for x in numbers])


def test_arrays_and_numpys_own_casts_still_wrap(target):
    def casts(wide, narrow, unsigned):
        narrow[0], unsigned[0] = np.int8(wide[0]), wide[0]
        narrow[1:3] = wide
        narrow[3:] += wide[0]

    agree(casts, np.int64([300, -200]), np.ones(5, np.int8), np.uint8([0]))


def test_a_python_int_raises_past_64_bits(target):
    forms = ["{0} + {1}", "{0} - {1}", "{0} * {1}", "-{0}", "abs({0})", "{0} * 3", "{0} + 2", "{0} - 2"]
    forms += ["{0} << 4", "{0} << ({1} & 127)", "3 << ({1} & 127)", "{0} // ({1} | 1)", "{0} ** 3"]
    forms += ["{0} ** ({1} & 127)", "sum(({0}, {1}))", "math.lcm({0}, {1})", "math.gcd({0}, {0})"]
    forms += ["math.factorial({1} & 63)", "round({0}, -1)", "round({0}, -19)", "int(np.uint64(k[0]))"]
    forms += ["max(j for j, _ in enumerate(k, {0}))"]
    # The store of CPython's exact result is what raises there.
    statements = [f"k[0] = {form.format('int(k[0])', 'int(k[1])')}" for form in forms]
    pairs = (3, 2), (-7, 20), (HIGHEST, 1), (LOWEST, -1), (LOWEST, 1), (2**32, 2**31), (-(2**32), 2**31)
    compare(statements, "k", [(np.int64(pair),) for pair in (*pairs, (-2, 63), (1, 61), (HIGHEST, -2))])


def test_the_error_for_64_bits_names_the_way_out(device):
    @clc.kernel
    def residue(a, factor):
        a[0] = int(a[0]) * factor % 1000

    with pytest.raises(OverflowError, match=r"(?s)64 bits.*np\.uint64.*int\(a\[0\]\) \* factor"):
        residue(np.int64([2**40]), 2**40, global_size=1)


def test_a_masked_result_may_overflow_on_the_way(target):
    def hashes(seeds, out, mask, bits):
        state = int(seeds[0])
        for k in range(5):
            state = state * 6364136223846793005 + k
            state &= 0x7FFF_FFFF_FFFF_FFFF
        out[0], out[1] = state, (state * state + 1) % 2**40
        out[2], out[3] = (state * 31 + 7) & mask, -(state << 9) & ((1 << bits) - 1)

    agree(hashes, np.int64([2**62 + 1]), zeros(4, dtype=np.int64), 2**50 - 1, 20)
    with pytest.raises(OverflowError, match=r"state \* 31"):
        clc.kernel(hashes)(np.int64([2**62 + 1]), zeros(4, dtype=np.int64), -8, 20, global_size=1)


def test_a_mask_does_not_excuse_bits_that_move_down_into_it(device):
    @clc.kernel
    def upper(a):
        a[0] = (int(a[0]) * int(a[0]) >> 60) & 255

    with pytest.raises(OverflowError):
        upper(np.int64([2**33]), global_size=1)


def test_a_mask_does_not_excuse_an_int_that_is_cast_first(device):
    @clc.kernel
    def low(a):
        a[0] = np.int64(int(a[0]) << 3) & 255

    with pytest.raises(OverflowError):
        low(np.int64([2**62]), global_size=1)


def test_a_hash_wraps_only_if_nothing_sees_its_upper_bits(device):
    def fnv(data, out):
        x = 14695981039346656
        for byte in data:
            x = (x * 1099511628211) ^ int(byte)
        out[0] = x & 0xFFFF_FFFF_FFFF

    agree(fnv, np.arange(9, dtype=np.uint8), zeros(1, dtype=np.int64))

    @clc.kernel
    def stir(out, rounds):
        x = 1
        for k in range(rounds):
            x = (x * 6364136223846793005 + k) ^ (x >> 7)
        out[0] = x & 0xFFFF

    with pytest.raises(OverflowError, match=r"np\.uint64"):
        stir(zeros(1, dtype=np.int64), 9, global_size=1)

    @clc.kernel
    def checksum(a):
        total = 0
        for x in a:
            total ^= int(x) * 2**40
        a[0] = total % 7

    with pytest.raises(OverflowError):
        checksum(np.int64([1, 2**30]), global_size=1)


@pytest.mark.parametrize("limit", [sys.maxsize, 6, -(2**40)])
def test_a_python_int_keeps_its_value_where_it_joins_a_narrow_type(target, limit):
    def pick(flag, one, other):
        if flag:
            return one
        return other

    def joins(a, u8, limit, out):
        best, least, count = limit, sys.maxsize, 0
        for x in a:
            if x < best:
                best = x
            least = min(least, x)
        for x in u8:
            count = x if x > 250 else count + 100
        out[:3] = best, least, count
        out[3] = min(a[0], limit)
        out[4] = max(limit, u8[0])
        out[5] = pick(a[0] > 0, limit, u8[0]) - 1
        out[6] = (u8[0] if a[0] < 0 else 3) - 10
        out[7] = max(u8[1], 5) * 100
        out[8] = (u8[0] if a[0] > 0 else limit) + 100
        out[9] = min(u8[0], limit) // 2 + min(u8[1], limit) // 2

    with np.errstate(over="ignore"):
        agree(joins, i32(9, 7), np.uint8([200, 2, 3, 4]), limit, zeros(10, dtype=np.int64))


def test_a_python_int_that_is_joined_with_an_int64_does_not_wrap(device):
    statements = [
        "out[0] = max(k, a[1]) + 2**62",
        "out[0] = np.int8(a[0] or k)",
        "out[0] = 7 // min(k, a[1])",
    ]
    pairs = [(0, 0), (0, 2**62), (1, 3), (0, 2**62 + 1)]
    cases = [(np.int64(pair), k, zeros(1, dtype=np.int64)) for pair in pairs for k in (0, 5, 2**62)]
    compare(statements, "a, k, out", cases)

    def scale(a, k, out):
        out[0] = (k if a[0] else a[1]) * 4

    with np.errstate(over="ignore"):
        agree(scale, np.int64([0, 2**62 + 1]), 2**62, zeros(1, dtype=np.int64))
    with pytest.raises(OverflowError):
        clc.kernel(scale)(np.int64([1, 0]), 2**62, zeros(1, dtype=np.int64), global_size=1)


def test_a_sum_that_starts_from_a_python_int_is_numpys(device):
    def total(u8, start, out):
        for x in u8:
            start += x
        out[0] = start

    with np.errstate(over="ignore"):
        agree(total, np.uint8([200, 100]), 7, zeros(1, dtype=np.int64))
    agree(total, np.uint8([]), 300, zeros(1, dtype=np.int64))
    with pytest.raises(OverflowError, match="300 out of bounds for uint8"):
        clc.kernel(total)(np.uint8([1]), 300, zeros(1, dtype=np.int64), global_size=1)


@pytest.mark.parametrize("simulated", [False, True])
def test_atomics_check_their_values(device, simulated):
    @clc.kernel
    def add(a, k):
        clc.atomic_add(a, 0, k)

    with clc.simulate(simulated), pytest.raises(OverflowError, match="out of bounds for int32"):
        add(i32(0), 2**32 + 1, global_size=1)


def test_where_checks_the_choice_that_it_takes(device):
    @clc.kernel
    def choose(a, k):
        a[0] = np.where(a[0] > 0, a[0], k)

    choose(np.uint8([1]), 300, global_size=1)
    with pytest.raises(OverflowError):
        choose(np.uint8([0]), 300, global_size=1)


def test_a_group_reduces_python_ints(device):
    @clc.kernel
    def total(a):
        a[clc.global_id()] = clc.group_reduce(lambda p, q: p + q, int(a[clc.global_id()]))

    total(a := np.arange(8), global_size=8, local_size=8)
    assert a.tolist() == [28] * 8
    with pytest.raises(OverflowError):
        total(np.full(8, 2**61), global_size=8, local_size=8)


def test_a_group_keeps_the_python_ints_of_its_function_and_checks_its_initial_value(device):
    @clc.kernel
    def totals(u8, start, out):
        i = clc.global_id()
        out[0, i] = clc.group_reduce(lambda p, q: int(p) + int(q), u8[i])
        out[1, i] = clc.group_scan(lambda p, q: p + q, u8[i], start)

    totals(np.uint8([200, 100]), 1, out := zeros(2, 2, dtype=np.int64), global_size=2, local_size=2)
    assert out.tolist() == [[300, 300], [1, 201]]
    with pytest.raises(OverflowError, match="300 out of bounds for uint8"):
        totals(np.uint8([200, 100]), 300, out, global_size=2, local_size=2)


def test_ids_counters_and_arguments_need_no_checks(device):
    @clc.kernel
    def usual(a, wide, narrow, width, levels):
        i = clc.global_id()
        hits = steps = total = 0
        for j in range(width):
            hits += bool(a[i * width + j] > 0)
            total += a[i * width + j] % levels
        while steps < width and steps != hits:
            steps += 1
        wide[i] = (int(wide[i]) * 48271 + hits) & (levels - 1)
        narrow[2 * i], narrow[2 * i + 1] = steps, min(max(total, 0), 9)
        narrow[0] = i

    arguments = np.ones(8, np.uint8), np.ones(1, np.int64), i32(0, 0), 8, 16
    assert "@log" not in usual.compile(*arguments).ir


def test_a_python_int_that_is_joined_with_an_int64_stays_weak(device):
    statements = [
        "out[0] = (k if a[0] else a[1]) + u8[0]",
        "out[0] = np.multiply(u8[0], max(k, a[1]))",
        "out[0] = (k if a[0] else a[1]) + (k if a[1] else u8[0])",
    ]
    pairs = [(0, 0), (1, 0), (1, 500), (0, 500)]
    cases = [
        (np.int64(pair), np.uint8([200]), k, zeros(1, dtype=np.int64)) for pair in pairs for k in (99, 300)
    ]
    compare(statements, "a, u8, k, out", cases)


def test_an_integer_that_is_joined_with_a_float_is_not_rounded_in_silence(device):
    if "fp64" not in device.features:
        pytest.skip("the variable would be float64")

    def least(a, out):
        best = math.inf
        for x in a:
            best = min(best, x)
        out[0] = best

    def place(a, out):
        best = math.inf
        for k, x in enumerate(a):
            if x < best:
                best, out[0] = x, k

    def parity(a, out):
        if (a[0] if a[0] > 0 else 0.5) % 2 == 0:
            out[0] = 1

    def as_float(a, out):
        out[0] = a[0] if a[0] > 0 else 0.0

    large = np.int64([2**60 + 2, 2**60 + 1])
    for function in (least, place, parity):
        agree(function, np.int64([2**60, 7, 9]), zeros(1, dtype=np.int64))
        with pytest.raises(OverflowError, match=r"(?s)cannot hold it exactly.*sys\.maxsize"):
            clc.kernel(function)(large, zeros(1, dtype=np.int64), global_size=1)
    agree(as_float, large, zeros(1, dtype=np.float32))
