"""The table of JAX's ports, and what they share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import lax

from ..rebinding import rebind

PORTS: dict[str, Callable[..., Any]] = {}


def port(*updates: int) -> Callable[[Any], Any]:
    """Register a port under its name. It returns the arguments at `updates` after the program's result."""

    def register(function: Any) -> Any:
        function.updates = updates
        PORTS[function.__name__] = function
        return function

    return register


def traced(helper: Any) -> Any:
    """A helper's own source, on jax.numpy."""
    return rebind(helper, jnp)


def repeat(count: int, step: Callable[..., tuple[Any, ...]], *state: Any) -> tuple[Any, ...]:
    return lax.fori_loop(0, count, lambda _, state: step(*state), state)
