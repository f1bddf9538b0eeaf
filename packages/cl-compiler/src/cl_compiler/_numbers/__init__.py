"""The meaning of numbers in a kernel, which is CPython's with NumPy 2. It may import `_typing` and below."""

from cl_compiler._numbers.functions import casts, math_module, numpy_functions, operators, rounding
from cl_compiler._numbers.functions.attributes import attribute
from cl_compiler._numbers.functions.operators import extreme
from cl_compiler._numbers.functions.scipy_special import special_function
from cl_compiler._numbers.functions.ufuncs import lowering
from cl_compiler._numbers.library import limits, sums
from cl_compiler._numbers.scalars import extras
from cl_compiler._numbers.scalars.conversion import as_index, convert, from_storage, to_bits, truth
from cl_compiler._numbers.scalars.fitting import fit, to_storage
from cl_compiler._numbers.scalars.kinds import as_dtype, check_dtype, join, kind_of
from cl_compiler._numbers.scalars.mixing import as_numpy, meet, operands_as
from cl_compiler._numbers.ufunc_loops import complexes, floats, integers  # noqa: F401 - they fill LOOPS
from cl_compiler._numbers.ufunc_loops.loops import LOOPS
from cl_compiler._typing.meanings import Meanings

__all__ = [
    "as_dtype",
    "as_index",
    "as_numpy",
    "attribute",
    "check_dtype",
    "convert",
    "extreme",
    "fit",
    "from_storage",
    "join",
    "kind_of",
    "meanings",
    "meet",
    "operands_as",
    "special_function",
    "to_bits",
    "to_storage",
    "truth",
]

meanings = Meanings(
    casts.meanings,
    math_module.meanings,
    numpy_functions.meanings,
    operators.meanings,
    rounding.meanings,
    limits.meanings,
    sums.meanings,
    extras.meanings,
)
meanings.entries.update({ufunc: lowering(ufunc) for ufunc in LOOPS})
