"""Faults that the fuzzer found, each reduced to a small kernel."""

import numpy as np
import pytest

import cl_compiler as clc
import cl_core as cl


def test_an_item_that_has_stopped_cannot_fail_a_check_that_is_the_same_for_its_group(target):
    @clc.kernel
    def late(a, first, second, leave):
        i = clc.global_id()
        if i >= leave:
            return
        a[i] = a[i + first]
        clc.barrier()
        if clc.group_id() == 1:
            a[i] = a[second]
        clc.barrier()

    a = np.zeros(16, np.int32)
    late(a, 0, 99, 8, global_size=16, local_size=8)
    cl.synchronize()
    with pytest.raises(IndexError, match=r"a\[i \+ first\]"):
        late(a, 8, 99, 16, global_size=16, local_size=8)
        cl.synchronize()
