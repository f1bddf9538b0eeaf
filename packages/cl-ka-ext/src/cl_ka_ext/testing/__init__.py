"""The conformance suites. Subclass one as `TestSomething`, and give it a fixture named `backend`.

May import `ka` and `ki`.
"""

import importlib
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from ._ka import KaSuite
    from ._ki import KiSuite

__all__ = ["KaSuite", "KiSuite"]

_MODULES = {"KaSuite": f"{__name__}._ka", "KiSuite": f"{__name__}._ki"}

pytest.register_assert_rewrite(*_MODULES.values(), f"{__name__}._host", f"{__name__}._common")


def __getattr__(name: str) -> Any:
    # Testing one interface must not load the other.
    if name in _MODULES:
        return getattr(importlib.import_module(_MODULES[name]), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
