"""What users stored with any release still opens. The files in stored/ are never made again or removed."""

import hashlib
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import cl_array as xp
import cl_core as cl
from cl_array._array.pickling import PICKLE_FORMAT
from cl_array._random.basic import PICKLE_FORMAT as GENERATOR_FORMAT

STORED = Path(__file__).with_name("stored")
ARRAYS = {
    "matrix": np.arange(12, dtype=np.float32).reshape(3, 4),
    "view": np.int64([9, 6, 3, 0]),
    "scalar": np.array(1 - 2j, np.complex64),
    "empty": np.zeros((0, 3), bool),
    "records": np.array([(1, [2.5, 3.5])], [("tag", "u1"), ("place", "f4", 2)]),
}


@pytest.mark.parametrize("version", range(1, PICKLE_FORMAT + 1))
def test_pickled_arrays_of_every_format_open(device, version):
    arrays = pickle.loads((STORED / f"arrays-format-{version}.pickle").read_bytes())
    assert arrays.keys() == ARRAYS.keys()
    for name, array in arrays.items():
        assert (type(array), array.device) == (xp.CLArray, device)
        np.testing.assert_array_equal(array.get(), ARRAYS[name], strict=True)


@pytest.mark.parametrize("version", range(1, GENERATOR_FORMAT + 1))
def test_a_pickled_generator_of_every_format_goes_on_as_it_would_have(device, version):
    rng = pickle.loads((STORED / f"generator-format-{version}.pickle").read_bytes())
    assert rng.integers(0, 1000, 4).tolist() == [282, 894, 981, 63]
    assert rng.spawn(1)[0].integers(0, 1000, 4).tolist() == [290, 909, 831, 318]


def test_a_program_binary_of_format_1_opens(device):
    """The format is a magic line, the SHA-256 of the rest, one line of JSON, and the driver's own binary."""
    program = cl.Program("kernel void store(global int *a, int value) { a[0] = value; }")
    (drivers_own,) = program.raw.binaries
    both = {"type_name": "int", "const": False, "scalar": "int32", "lanes": 1, "any_sign": False}
    both |= {"size": None, "sample": None}
    header = {
        "version": 1,
        "device": f"{device.raw.name.strip()} ({device.platform.name})",
        "kernels": {
            "store": [{"name": "a", "space": "global", **both}, {"name": "value", "space": "private", **both}]
        },
    }
    rest = json.dumps(header).encode() + b"\n" + drivers_own
    store = cl.Program(binary=b"cl_core program\n" + hashlib.sha256(rest).digest() + rest).kernel("store")
    store(out := np.zeros(1, np.int32), 7, global_size=1)
    assert out[0] == 7
    with pytest.raises(TypeError, match="int32, not float32"):
        store(cl.Buffer(1, np.float32), 7, global_size=1)
