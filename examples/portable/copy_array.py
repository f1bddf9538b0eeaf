"""Copy an array of any rank with a ka kernel. Usage: python copy_array.py [BACKEND]"""

import sys
from typing import Any

import numpy as np

from cl_ka_ext import ka


@ka.kernel
def copy_kernel(target: Any, source: ka.ReadOnly[Any]) -> None:
    index = ka.global_indices()
    target[index] = source[index]


def copy(target: Any, source: Any, backend: ka.Backend) -> None:
    if target.shape != source.shape:
        raise ValueError(f"cannot copy shape {source.shape} into shape {target.shape}")
    copy_kernel(backend)(target, source, ndrange=source.shape)


def main(name: str = "opencl") -> None:
    backend = ka.backend(name)
    values = np.random.default_rng(0).random((3, 5, 7, 11), dtype=np.float32)
    target = backend.zeros(values.shape, values.dtype)
    copy(target, backend.adapt(values), backend)
    np.testing.assert_array_equal(backend.adapt(target, to_host=True), values)
    print(f"Copied an array of shape {values.shape} on {backend.device()}: equal to the original.")


if __name__ == "__main__":
    main(*sys.argv[1:])
