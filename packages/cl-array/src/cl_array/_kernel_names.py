"""Inside a kernel, each function of cl_array means what NumPy's of the same name does there.

So a file that says `import cl_array as np` keeps its kernels and vectorized functions.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from cl_array._language import HAS_COMPILER, compiler


def declare(namespace: Mapping[str, Any]) -> None:
    """Tell the compiler, if there is one."""
    if HAS_COMPILER:
        for name in namespace["__all__"]:
            ours, theirs = namespace.get(name), vars(np).get(name)
            if callable(ours) and callable(theirs) and ours is not theirs:
                compiler.alias(ours, theirs)
