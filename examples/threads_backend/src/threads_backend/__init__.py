"""A minimal ki back end: CPython threads on NumPy arrays."""

from cl_ka_ext.extend import hookimpl

from ._backend import ThreadsBackend

__all__ = ["ThreadsBackend", "ki_backends"]


@hookimpl
def ki_backends() -> dict[str, type[ThreadsBackend]]:
    """Name the back end. A hook runs whenever anyone lists back ends, so it must start nothing."""
    return {"threads": ThreadsBackend}
