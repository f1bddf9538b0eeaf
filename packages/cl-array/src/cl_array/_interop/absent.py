"""What to do instead, for the names of NumPy that cl_array does not have."""

from __future__ import annotations

import numpy as np

_ADVICE = {
    "ma": "keep the mask as a second array, and use where() or the `where` argument of reductions",
    "matrix asmatrix bmat": "use 2-d arrays, with @ for products and block() for joining",
    "memmap": "open the file with numpy.memmap, and upload parts of it with asarray()",
    "emath": "convert the operand with astype(complex) first",
    "frompyfunc": "use vectorize()",
    "nditer nested_iters": "use array operations, or loop over `a.flat` or ndindex()",
    "rec recarray record": "use a structured dtype, and select fields as in a['x']",
    "longdouble clongdouble float128 complex256": "a device's widest float is float64",
    "char strings str_ bytes_ object_ datetime64 timedelta64": "keep such data in NumPy's arrays",
}


def missing(name: str) -> AttributeError:
    """The error for an attribute that the module lacks."""
    message = f"module 'cl_array' has no attribute {name!r}"
    advice = next((text for names, text in _ADVICE.items() if name in names.split()), None)
    if advice is None and not name.startswith("_") and name in dir(np):
        advice = f"use numpy.{name} on the host: a.get() downloads, and asarray() uploads"
    return AttributeError(message if advice is None else f"{message}; {advice}")
