"""The seed of each launch's random numbers."""

from __future__ import annotations

import random

_source = random.Random()


def next_launch_seed() -> int:
    """64 bits that no other launch gets."""
    return _source.getrandbits(64)


def restart(seed: int | None) -> None:
    """Make the seeds of later launches follow from a number, or from the system's entropy again."""
    _source.seed(seed)
