"""The programs for jax.jit: lax's loops where steps depend on each other, and vmap where they do not.

Slices whose length changes become masks, since every shape must be static. A program that is not in `PORTS`
runs from its own source.
"""

from . import algebra, grids, irregular, sequences
from .porting import PORTS

__all__ = ["PORTS", "algebra", "grids", "irregular", "sequences"]
