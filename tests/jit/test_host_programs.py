"""What a host program does between its launches."""

import operator

import numpy as np
import pytest

import cl_array as xp
import cl_core as cl
from cl_array._jit.back import runtime
from cl_array._jit.back.program import write_program
from cl_array._jit.back.steps import Form, Host, Launch
from cl_array._jit.ir.expressions import ONE, ZERO, Buffer, call, compare, const, counter, load, retag
from cl_array._jit.ir.kinds import INT
from cl_array._jit.ir.statements import Allocate, Check, Loop, Origin, Store

HERE, SIZE = Origin("", "", 1, ""), const(4)


def launch(write):
    place = counter()
    return Launch(Loop(HERE, place, ZERO, SIZE, ONE, write(place), independent=True), 1, Form.ITEMS)


@pytest.mark.parametrize("is_checked", [False, True])
def test_unchecked_indices_from_a_failed_kernel_are_never_followed(device, is_checked):
    given, out, stored = (Buffer(np.dtype(np.int32), (SIZE,)) for _ in range(3))
    given.is_input = out.is_input = True

    def fill(place):
        is_valid = compare(operator.ge, call(retag, INT, load(given, [place])), 0)
        return [Check(HERE, is_valid, ValueError, ()), Store(HERE, stored, (place,), load(given, [place]))]

    def follow(place):
        index = call(operator.and_, INT, call(retag, INT, load(stored, [place])), const(3))
        checks = [Check(HERE, compare(operator.lt, index, 4), ValueError, ())] * is_checked
        return [*checks, Store(HERE, out, (place,), load(given, [index]))]

    steps = [Host(Allocate(HERE, stored)), launch(fill), launch(follow)]
    program, run = write_program(steps, [given, out], [], [], device), runtime.Run(device)
    arrays = xp.full(4, -1, np.int32), xp.zeros(4, np.int32)
    views = [each.__cl_view__() for each in arrays]
    with cl.profile() as profile, pytest.raises(runtime.Failed):
        program.function(run, *views)
        run.finish(runtime.LAST_WAIT)
    # A kernel that checks its indices needs no wait before it.
    assert sum(each.name == "jit" for each in profile.records) == 1 + is_checked
