"""What users stored with any release still opens. The files in stored/ are never made again or removed."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import cl_array as xp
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
