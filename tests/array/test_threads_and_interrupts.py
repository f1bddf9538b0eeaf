"""Pending values are NumPy's, wherever a thread switch or Ctrl-C lands."""

import concurrent.futures
import contextlib
import functools
import itertools
import random
import sys

import numpy as np
import pytest

import cl_array as xp
import cl_compiler as clc
import cl_core as cl
from cl_array._base import tuning

START = np.arange(1, 9, dtype=np.int32)
# For each pair of statements and each order, the places at which the other thread runs.
SWITCHES = 25

# Kernels do everything; NumPy does elements and short slices beside pending results; NumPy does all it can.
pytestmark = [
    pytest.mark.usefixtures("either_path"),
    pytest.mark.parametrize("either_path", [0, len(START) // 2, len(START)], indirect=True),
]


def can_be_interrupted(frame, event, function):
    """Python handles no signal just before a C call, nor between taking a lock and its `with` block."""
    if event == "c_return":
        return function.__name__ != "__enter__" or sys.version_info < (3, 15)
    return event == "call" or (event == "return" and frame.f_code.co_name != "take_lock")


def run_with_hook(action, place, hook):
    """Run an action, with a hook at one of its calls and returns. Gives how many of those it made."""
    count = 0

    def profile(frame, event, argument):
        nonlocal count
        if can_be_interrupted(frame, event, argument) and frame.f_code is not run_with_hook.__code__:
            count += 1
            if count - 1 == place:
                hook()

    sys.setprofile(profile)
    try:
        action()
    finally:
        sys.setprofile(None)
    return count


@clc.kernel
def put(a, at, value):
    a[at] = value


def operands(ns):
    """An array, and two results that are still to be computed from it."""
    a = ns.array(START)
    b = a * 3
    return {
        "np": ns,
        "a": a,
        "b": b,
        "c": b + 1,
        "e": a[1],
        "put": put_on_host if ns is np else put_on_device,
    }


def put_on_host(a, at, value):
    a[at] = value


def put_on_device(a, at, value):
    put(a, at, value, global_size=1)


def values(names, wanted="abce"):
    return [np.asarray(names[name]).tolist() for name in wanted]


def interrupt():
    raise KeyboardInterrupt


OPERATIONS = [
    "a * 3",
    "c.tolist()",
    "int(e)",
    "b.sum()",
    "np.cumsum(b)",
    "np.sort(b)",
    "np.asarray([1, 2])",
    "a[...] = 0",
    "a[...] = b",
    "a[...] = range(8)",
    "a[1:] = a[:-1]",
    "a[[1, 2]] = 0",
    "a += 1",
    "a[1] = b[2]",
    "a[:2] += 1",
    "a[4:] += e",
    "b += a",
    "b[...] = 0",
    "put(a, 1, 7)",
    "put(b, 2, 9)",
]
LATER = "d = a * 3; put(c, 1, 7); put(b, 2, 9); a[...] = 0; b[...] = d"


# An interrupt inside a destructor is printed and dropped.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("operation", OPERATIONS)
def test_after_an_interrupt_at_any_call_or_return_later_work_is_right(device, operation):
    code, later = compile(operation, "<operation>", "exec"), compile(LATER, "<later>", "exec")
    allowed = []
    for happened in (False, True):
        model = operands(np)
        if happened:
            exec(code, model)
        exec(later, model)
        allowed.append(values(model, "abcde"))
    exec(code, operands(xp))  # Compiling is not what is under test.
    rng, interrupts = random.Random(operation), 0
    for place in itertools.count():
        names = operands(xp)
        if rng.random() < 0.5:
            put_on_device(names["c"], 0, 4)  # The value that it has, but the kernel's arguments change.
        try:
            if run_with_hook(lambda names=names: exec(code, names), place, interrupt) <= place:
                break
        except KeyboardInterrupt:
            interrupts += 1
        exec(later, names)
        assert values(names, "abcde") in allowed, f"after an interrupt at event {place}"
    assert interrupts > 5


REARRANGED = "m = np.array(START % 3 > 0); s = a[m] * 2; v = b[1:]; r = np.roll(a, 2)"


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    "operation",
    [
        "a[m] = s",
        *(
            pytest.param(each, marks=pytest.mark.slow)
            for each in ("m[0] = 0", "v[0] = 1", "(v + r[1:]).sum()")
        ),
    ],
)
def test_an_interrupt_leaves_selections_rolls_and_views_right(device, operation):
    def prepared(ns):
        exec(REARRANGED, names := operands(ns) | {"START": START})
        return names

    def outcome(names):
        exec("d = a + 0; a[...] = 0; m[...] = False; b[3] = 9", names)
        return values(names, "bdrsv")

    code, done = compile(operation, "<operation>", "exec"), prepared(np)
    exec(code, done)
    allowed = [outcome(prepared(np)), outcome(done)]
    exec(code, prepared(xp))
    for place in itertools.count():
        names = prepared(xp)
        with contextlib.suppress(KeyboardInterrupt):
            if run_with_hook(lambda names=names: exec(code, names), place, interrupt) <= place:
                break
        assert outcome(names) in allowed, f"after an interrupt at event {place}"
    assert place > 5


# Neither side of a pair writes what the other uses, so NumPy would have no race.
READERS = ["b.sum()", "b.tolist()", "int(e)", "np.cumsum(b)", "b[b > 9]", "np.searchsorted(c, b)", "b + 1"]
PAIRS = [
    *((f"d = {reader}", "a[...] = 0") for reader in READERS),
    ("d = b.sum()", "a[...] = b"),
    ("d = b.sum()", "a[1] = 0"),
    ("d = b[1:] + np.roll(c, 1)[1:]", "a[...] = 0"),
    ("d = b[1:]; b[1] = 0", "e = b[2:] + 1"),
    ("d = b[:4]; d[0] = 0", "b[5] = 1"),
    ("d = c.sum()", "b[...] = 0"),
    ("d = b.tolist()", "put(a, 1, 7)"),
    ("d = a.sum()", "put(b, 1, 7)"),
    ("d = c.tolist(); a[...] = 0", "b += 1"),
    ("d = b; a[4:] += e", "a[:2] = 0"),
    ("d = b; a[4:5] = e[None]; a[5] = e", "a[1] = 0"),
]


@pytest.mark.parametrize("pair", PAIRS, ids=" | ".join)
def test_a_thread_that_runs_at_any_call_of_another_changes_no_result(device, pair):
    model = operands(np)
    exec("\n".join(pair), model)
    expected = values(model, "abcde")
    rng = random.Random(str(pair))
    # One thread serves all trials, since each new one would make a queue.
    with concurrent.futures.ThreadPoolExecutor(1) as pool:

        def trial(first, second, place):
            names, started = operands(xp), []

            def switch():
                started.append(pool.submit(exec, second, names))
                concurrent.futures.wait(started, 0.002)  # It may have to wait for this thread.

            count = run_with_hook(lambda: exec(first, names), place, switch)
            (started[0] if started else pool.submit(exec, second, names)).result(60)
            assert values(names, "abcde") == expected, f"`{second}` at event {place} of `{first}`"
            return count

        for first, second in (pair, pair[::-1]):
            trial(second, first, None)
            count = min(trial(first, second, None) for _ in range(2))
            for place in rng.sample(range(count), min(count, SWITCHES)):
                trial(first, second, place)


@pytest.mark.parametrize("seed", range(3))
def test_threads_that_race_freely_over_results_of_one_array_get_numpys_values(device, seed):
    a, model, rng = xp.array(START), START.copy(), random.Random(seed)
    readers = [eval(f"lambda np, b: {text}") for text in ("b.sum()", "np.cumsum(b)", "b + 1", "b[1]")]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with concurrent.futures.ThreadPoolExecutor(3) as pool:
            found, expected = [], []
            for _ in range(100):
                read, value = rng.choice(readers), rng.randrange(100)
                found.append(pool.submit(lambda read, b: read(xp, b).tolist(), read, a * 3))
                expected.append(read(np, model * 3).tolist())
                a[...] = model[...] = value
            assert [each.result(60) for each in found] == expected
    finally:
        sys.setswitchinterval(interval)


# One side writes on the host, while the other's kernel takes the same array's memory for another part of it.
ON_THE_HOST = ["a[1] = 7", "a[:2] += 1", "a[[0, 1]] = 7"]
ON_THE_DEVICE = "put(a, 6, 9)"


@pytest.mark.mirrored
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("start", ["np.array(START)", "np.array(START) + 0"])
@pytest.mark.parametrize("write", ON_THE_HOST)
def test_no_write_of_the_hosts_is_left_behind_when_an_array_goes_to_the_device(device, write, start):
    if len(START) > tuning.DIRECT_UP_TO:
        pytest.skip("the host does not write")

    def prepared(ns):
        names = {"np": ns, "START": START, "put": put_on_host if ns is np else put_on_device}
        exec(f"a = {start}; a[3] = 0", names)
        return names

    exec(f"{write}; {ON_THE_DEVICE}", model := prepared(np))
    exec(ON_THE_DEVICE, prepared(xp))
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        for first, second in itertools.permutations([write, ON_THE_DEVICE]):
            for place in itertools.count(0, 1 if first == write else 7):
                names, started = prepared(xp), []

                def switch(names=names, started=started, second=second):
                    started.append(pool.submit(exec, second, names))
                    concurrent.futures.wait(started, 0.002)

                run_with_hook(functools.partial(exec, first, names), place, switch)
                if not started:
                    break
                started[0].result(60)
                assert cl.extend.read(names["a"].__cl_view__()).tolist() == model["a"].tolist(), (
                    first,
                    place,
                )
    for place in itertools.count():
        names = prepared(xp)
        with contextlib.suppress(KeyboardInterrupt):
            if run_with_hook(functools.partial(exec, ON_THE_DEVICE, names), place, interrupt) <= place:
                break
        exec(f"{write}; {ON_THE_DEVICE}", names)
        assert values(names, "a") == values(model, "a"), f"after an interrupt at event {place}"
