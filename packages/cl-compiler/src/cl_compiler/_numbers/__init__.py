"""The meaning of numbers in a kernel: CPython's with NumPy 2. Importing this fills the table of callables."""

from cl_compiler._numbers.functions import (
    math_module,  # noqa: F401
    numpy_functions,  # noqa: F401
)
from cl_compiler._numbers.functions.attributes import attribute
from cl_compiler._numbers.functions.operators import extreme
from cl_compiler._numbers.functions.scipy_special import discover
from cl_compiler._numbers.functions.ufuncs import lowering
from cl_compiler._numbers.library import sums  # noqa: F401
from cl_compiler._numbers.scalars.conversion import as_index, convert, from_storage, to_bits, truth
from cl_compiler._numbers.scalars.extras import clz, fma, mul_hi, popcount, rsqrt
from cl_compiler._numbers.scalars.fitting import fit, to_storage
from cl_compiler._numbers.scalars.kinds import as_dtype, check_dtype, join, kind_of
from cl_compiler._numbers.scalars.mixing import as_numpy, meet, operands_as
from cl_compiler._numbers.ufunc_loops import (
    complexes,  # noqa: F401
    floats,  # noqa: F401
    integers,  # noqa: F401
)
from cl_compiler._numbers.ufunc_loops.loops import LOOPS
from cl_compiler._typing.meanings import MEANINGS, Lowering

__all__ = [
    "as_dtype",
    "as_index",
    "as_numpy",
    "attribute",
    "check_dtype",
    "clz",
    "convert",
    "defines",
    "discover",
    "extreme",
    "fit",
    "fma",
    "from_storage",
    "join",
    "kind_of",
    "meet",
    "mul_hi",
    "operands_as",
    "popcount",
    "rsqrt",
    "to_bits",
    "to_storage",
    "truth",
]

MEANINGS.update({ufunc: lowering(ufunc) for ufunc in LOOPS})


def defines(lowering: Lowering) -> bool:
    """Whether a lowering is one of this package's, and so takes numbers alone."""
    function = getattr(lowering.function, "func", lowering.function)
    return bool(function.__module__.startswith(__name__))
