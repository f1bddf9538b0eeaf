"""Arrays among other libraries: NumPy's dispatch, DLPack, pyopencl and pickle."""

import copy
import ctypes
import gc
import pickle

import numpy as np
import pyopencl.array
import pytest

import cl_array as xp
import cl_core as cl
from array_checks import evaluated, same, sample

pytestmark = pytest.mark.usefixtures("device")

# np.int16([[1, 2], [3, 4]]) in format 1. Every release must open it.
STORED = bytes.fromhex(
    "800495c6000000000000008c08636c5f6172726179948c07434c41727261799493942981947d94288c06666f726d6174944b"
    "018c0676616c756573948c166e756d70792e5f636f72652e6d756c74696172726179948c0c5f7265636f6e73747275637494"
    "93948c056e756d7079948c076e6461727261799493944b0085944301629487945294284b014b024b028694680a8c05647479"
    "70659493948c02693294898887945294284b038c013c944e4e4e4affffffff4affffffff4b00749462894308010002000300"
    "04009474946275622e"
)


@pytest.mark.parametrize(
    "source",
    [
        "np.sin(a)",
        "b + a",
        "np.float32(2) * a",
        "np.add.reduce(a)",
        "np.sum(a, axis=0)",
        "np.amax(a)",
        "np.concatenate([a, b])",
        "np.reshape(a, (3, 2))",
        "np.zeros_like(a)",
        "np.where(a > 0, a, b)",
        "np.around(a)",
        "np.clip(a, a_min=0, a_max=1)",
        "np.tile(a, reps=2)",
        "np.mean(a=a)",
        "np.ones(2, dtype='f4', like=a)",
    ],
)
def test_numpys_functions_stay_on_the_device(source):
    host = sample((2, 3))
    with xp.strict_transfers():
        same(evaluated(source)(np, xp.asarray(host), host), evaluated(source)(np, host, host), rtol=1e-6)


@pytest.mark.parametrize("source", ["np.isnat(a)", "np.emath.sqrt(a)", "b.__iadd__(a)"])
def test_what_we_lack_is_a_type_error(source):
    with pytest.raises(TypeError, match=r"CLArray"):
        evaluated(source)(np, xp.ones(3, dtype=xp.float32), np.ones(3, "f4"))


def test_other_array_types_get_their_turn():
    class Wrapper:
        __array_ufunc__ = None

        def __radd__(self, other):
            return "wrapped"

    assert xp.ones(2) + Wrapper() == "wrapped"


def test_strict_transfers_forbids_only_implicit_downloads():
    a = xp.asarray([1, 2])
    with xp.strict_transfers():
        for download in (np.asarray, np.array, lambda a: np.zeros(2).__setitem__(..., a)):
            with pytest.raises(TypeError, match=r"strict_transfers.*get\(\)"):
                download(a)
        assert (a.get().tolist(), int(a[0]), str(a)) == ([1, 2], 1, "[1 2]")
    assert np.asarray(a, dtype="f4").tolist() == [1, 2]


def test_dlpack_export_outlives_the_array():
    exported = np.from_dlpack(xp.full(1000, 3, dtype=xp.int32)[::2], device="cpu")
    gc.collect()
    others = [xp.full(1000, 7, dtype=xp.int32) for _ in range(4)]
    xp.synchronize()
    assert set(exported) == {3} and int(others[0][0]) == 7


def test_dlpack_shares_memory_where_the_device_does(device):
    array, host = xp.zeros(3, dtype=xp.float32), np.zeros(3, "f4")
    imported = xp.from_dlpack(host)
    host[0] = 1
    if "shared_memory" not in device.features:
        assert imported.tolist() == [0, 0, 0]
        with pytest.raises(BufferError):
            np.from_dlpack(array, device="cpu", copy=False)
        return
    earlier = array + 1
    exported = np.from_dlpack(array)
    # NumPy 2.1 makes whatever it imports read-only.
    (exported if np.from_dlpack(host).flags.writeable else array)[0] = 5
    xp.synchronize()
    assert exported[0] == 5
    assert (imported.tolist(), array.tolist(), earlier.tolist()) == ([1, 0, 0], [5, 0, 0], [1, 1, 1])


def test_pyopencl_arrays_cross_both_ways_without_a_copy():
    theirs = pyopencl.array.to_device(cl.queue().raw, np.arange(6, dtype="i4"))
    ours = xp.asarray(theirs)
    ours[0] = 9
    assert theirs.get().tolist() == [9, 1, 2, 3, 4, 5]
    ours[2:4].to_pyopencl().set(np.int32([7, 8]))
    assert (ours + theirs).tolist() == [18, 2, 14, 16, 8, 10]


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda a: pickle.loads(pickle.dumps(a))])
def test_clones_have_equal_values_and_their_own_memory(clone):
    host = sample((3, 4))
    original = xp.asarray(host)
    for cloned, expected in ((clone(original.T[::2]), host.T[::2]), (clone(original + 1), host + 1)):
        same(cloned, expected)
        cloned[...] = 0
    same(original, host)


def test_a_stored_pickle_opens_and_a_newer_one_says_why_not():
    same(pickle.loads(STORED), np.int16([[1, 2], [3, 4]]))
    with pytest.raises(ValueError, match=r"format 99.*upgrade"):
        pickle.loads(STORED.replace(b"format\x94K\x01", b"format\x94K\x63"))


def test_functions_pickle_by_name():
    for function in (xp.add, xp.max, xp.sum, xp.nanstd):
        assert pickle.loads(pickle.dumps(function)) is function


def test_a_dlpack_export_says_whether_it_copied(device):
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    for wanted in (None, True):
        capsule = xp.ones(3).__dlpack__(max_version=(1, 0), dl_device=(1, 0), copy=wanted)
        flags = ctypes.c_uint64.from_address(pointer_of(capsule, b"dltensor_versioned") + 24).value
        assert bool(flags & 2) == (wanted or "shared_memory" not in device.features)


def test_numpy_takes_over_where_text_meets_an_array():
    a = xp.asarray([1, -1])
    assert np.where(a > 0, "red", "blue").tolist() == ["red", "blue"]
    with xp.strict_transfers(), pytest.raises(TypeError, match="downloaded"):
        np.where(a > 0, "red", "blue")
