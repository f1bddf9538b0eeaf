"""The code that is written respects what a device says it can do. These devices say less than they can."""

import array
import dataclasses
import itertools

import numpy as np
import pyopencl
import pytest

import cl_compiler as clc
import cl_core as cl
from cl_compiler._back.spirv.spec import OPENCL_STD, Opcode
from cl_core.extend import quirks

_serial = itertools.count()


def pretend(driver=None, **properties):
    """The default device, with some other properties."""
    device = cl.device().restricted(name=f"pretender {next(_serial)}")
    vars(device).update(properties)
    if driver:
        device._quirks = dataclasses.replace(quirks(device), driver=driver)
    return device


@pytest.fixture
def features():
    if "spirv" not in cl.device().features:
        pytest.skip("the device takes no SPIR-V")
    return cl.device().features


def instructions(compiled):
    words, at = array.array("I", compiled.spirv), 5
    while at < len(words):
        yield words[at] & 0xFFFF, words[at + 1 : at + (words[at] >> 16)]
        at += words[at] >> 16


@pytest.mark.parametrize("has_fma", [False, True])
def test_products_are_fused_only_where_the_hardware_does_that(features, has_fma):
    @clc.kernel(fma=True)
    def multiply_add(a):
        a[0] = a[0] * a[1] + a[2]

    with cl.use_device(pretend("other", features=features | {"fma"} if has_fma else features - {"fma"})):
        compiled = multiply_add.compile(np.ones(3, np.float32))
    called = [operands[3] for opcode, operands in instructions(compiled) if opcode == Opcode.EXT_INST]
    assert (OPENCL_STD["fma"] in called) == has_fma


def test_a_barrier_asks_for_no_stronger_fence_than_the_device_has(features):
    @clc.kernel
    def rotate(a):
        following = a[(clc.local_id() + 1) % 4]
        clc.barrier()
        a[clc.local_id()] = following

    with cl.use_device(cl.device().restricted(without="seq_cst_fences")):
        (compiled := rotate.compile(a := np.arange(4, dtype=np.int32)))(a, global_size=4, local_size=4)
    assert a.tolist() == [1, 2, 3, 0]
    found = list(instructions(compiled))
    constants = {operands[1]: operands[2] for opcode, operands in found if opcode == Opcode.CONSTANT}
    orders = {constants[operands[2]] & 0xFF for opcode, operands in found if opcode == Opcode.CONTROL_BARRIER}
    assert orders == {8}  # AcquireRelease, which every OpenCL 3.0 device has.


def test_a_shuffle_is_written_as_opencl_c_where_spirv_is_too_old(features, monkeypatch):
    def swap(a):
        a[clc.local_id()] = clc.shuffle_xor(a[clc.local_id()], 1)

    if "cl_khr_subgroup_shuffle" not in cl.device().extensions:
        pytest.skip("the device has no such shuffle")
    monkeypatch.delenv("CL_COMPILER_TARGET", raising=False)
    a = np.arange(4, dtype=np.int32)
    with cl.use_device(
        pretend(spirv_version=(1, 2), extensions=cl.device().extensions - {"cl_intel_subgroups"})
    ):
        clc.kernel(swap)(a, global_size=4, local_size=4)
        with pytest.raises(clc.CompileError, match=r"does not take SPIR-V 1\.3"):
            clc.kernel(target="spirv")(swap).compile(a)
    assert a.tolist() == [1, 0, 3, 2]


@clc.kernel(boundscheck=False)
def add_up(out, numbers):
    out[0] = sum(numbers)


def test_the_padding_between_parameters_counts():
    with (
        cl.use_device(cl.device().restricted(max_parameter_size=256)),
        pytest.raises(clc.CompileError, match=r"arguments take 3.. bytes"),
    ):
        add_up.compile(np.zeros(1, np.int64), (np.int8(1), np.int64(1)) * 20)


def test_an_unknown_driver_gets_no_more_parameters_than_opencl_promises():
    with (
        cl.use_device(pretend("other", max_parameter_size=1024)),
        pytest.raises(clc.CompileError, match=r"needs 13. parameters, and the limit .* is 128"),
    ):
        add_up.compile(np.zeros(1, np.int32), (np.int32(1),) * 130)


def test_an_axis_that_the_driver_finds_too_long_is_explained(monkeypatch):
    class TooLong(pyopencl.LogicError):
        code = pyopencl.status_code.INVALID_GLOBAL_WORK_SIZE

    def refuse(*arguments):
        raise TooLong

    @clc.kernel
    def mark(a):
        a[0] = 1

    monkeypatch.setattr(pyopencl, "enqueue_nd_range_kernel", refuse)
    with pytest.raises(ValueError, match="4,294,967,296 work-items on one axis"):
        mark(np.zeros(1, np.int32), global_size=2**32, local_size=2)  # Too short a group for vectors.
