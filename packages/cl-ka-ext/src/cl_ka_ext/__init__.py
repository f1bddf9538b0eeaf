"""Portable kernels: `ka` is the old interface and `ki` the new one. Back ends are found by entry point."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import ka, ki

__version__ = "0.1.0"

__all__ = ["ka", "ki"]


def __getattr__(name: str) -> ModuleType:
    # Using one interface must not load the other.
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
