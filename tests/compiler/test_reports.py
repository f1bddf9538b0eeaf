"""Exceptions and printed text come back from the device as Python would give them."""

import dataclasses
import enum
import subprocess
import sys

import numpy as np
import pytest

import cl_array as xp
import cl_compiler as clc
import cl_core as cl
from compiler.cpython_oracle import run_in_cpython


def fetch(a, i):
    return a[i]


@clc.kernel
def gather(a, indices, out):
    i = clc.global_id()
    out[i] = fetch(a, indices[i])


class Unstable(ArithmeticError):
    def __init__(self, step, size):
        super().__init__(step, size)
        self.step = step


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


@dataclasses.dataclass
class Point:
    x: float
    y: float


def test_a_bad_index_names_its_line_values_and_item(target):
    a, out = xp.asarray([5, 6, 7, 8]), xp.zeros(3, dtype=int)
    gather(a, xp.asarray([0, 4, -4]), out, global_size=3)
    with pytest.raises(IndexError) as caught:
        cl.synchronize()
    assert str(caught.value).splitlines() == [
        "index 4 is out of bounds for axis 0 with size 4 of `a`",
        f'  File "{__file__}", line {gather.__wrapped__.__code__.co_firstlineno + 3}, in gather',
        "    out[i] = fetch(a, indices[i])",
        f'  File "{__file__}", line {fetch.__code__.co_firstlineno + 1}, in fetch',
        "    return a[i]",
        "           ^^^^",
        "It was raised by work-item 1.",
    ]
    cl.synchronize()
    gather(a, xp.asarray([3, 2, -4]), out, global_size=3)
    assert out.get().tolist() == [8, 7, 5]


def test_a_host_read_raises_only_what_it_depends_on(device):
    a, out, other = xp.asarray([5]), xp.zeros(1, dtype=int), xp.asarray([1])
    gather(a, xp.asarray([-2]), out, global_size=1)
    assert other.get()[0] == 1
    with pytest.raises(IndexError, match="index -2"):
        out.get()
    assert out.get()[0] == 0


def test_a_failure_that_nobody_waits_for_is_printed_at_exit():
    script = (
        "import cl_array as xp, cl_compiler as clc\n"
        "def overrun(a):\n"
        "    a[4] = 1\n"
        "clc.kernel(overrun)(xp.zeros(4), global_size=1)\n"
    )
    assert (
        "IndexError: index 4"
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )


@clc.kernel
def fail(how, a):
    i, j = clc.global_id(0), clc.global_id(1)
    x = a[i, j]
    if (i, j) == (1, 2):
        assert how != 0, f"{x:.1f} at {i}, {j} is {{odd}} %s"
        assert how != 1
        if how == 2:
            raise NotImplementedError
        if how == 3:
            raise Unstable(j, x)
        a[i, j] = 1 // (how - 4) + (1, 2)[how - 3]


@pytest.mark.parametrize(
    ("how", "error", "message"),
    [
        (0, AssertionError, r"^2\.5 at 1, 2 is \{odd\} %s\n"),
        (1, AssertionError, "assert how != 1"),
        (2, NotImplementedError, "raise NotImplementedError"),
        (3, Unstable, "raise Unstable"),
        (4, ZeroDivisionError, "by zero"),
        (5, IndexError, "index 2 is out of range for a tuple"),
    ],
)
def test_exceptions_keep_their_class_and_message(target, how, error, message):
    with pytest.raises(error, match=r"work-item \(1, 2\)") as caught:
        fail(how, np.full((2, 3), 2.5, np.float32), global_size=(2, 3))
    caught.match(message)
    if error is Unstable:
        assert caught.value.args == (2, np.float32(2.5))


def test_print_gives_pythons_text(target, capsys):
    def show(a, z, n, record):
        x = a[0]
        print("größe 100% {}\\", x, n, n > 2, z[0], np.int8(n), sep=" | ", end="!\n")
        print(f"{x:8.3e} {n:#x} {n=} {x!r} {a[1]:>{n}.1f}", (x, [n, 2.5]), a * 2, np.float16(x))
        print(Colour.RED if n else Colour.BLUE, Point(n, x), record[0], None, -n * 2**40, np.uint64(n) - 1)
        print()

    arguments = np.float32([0.1, -3]), np.complex64([1 - 2j]), 7, np.array([(1, 2.5)], "i2,f4")
    run_in_cpython(show, arguments, {}, 1)
    expected = capsys.readouterr().out
    clc.kernel(show)(*arguments, global_size=1)
    assert capsys.readouterr().out == expected


def test_every_item_prints(target, capsys):
    @clc.kernel
    def count():
        print(clc.global_id())

    count(global_size=3000).wait()
    assert sorted(map(int, capsys.readouterr().out.split())) == list(range(3000))
