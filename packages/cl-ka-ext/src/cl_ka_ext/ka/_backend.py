"""The base class of ka back ends, and the ways to get one."""

from __future__ import annotations

import abc
from typing import TYPE_CHECKING, Any

from .._common.discovery import Registry
from .._common.host import HostBackend

if TYPE_CHECKING:
    from ._kernel import Launch


class Backend(HostBackend):
    """Runs `@ka.kernel`s. A subclass adds `plan` and `enqueue` to the methods for memory."""

    __module__ = "cl_ka_ext.ka"

    @abc.abstractmethod
    def plan(self, launch: Launch, arguments: tuple[Any, ...]) -> Any:
        """Compile for the active device, and return what `enqueue` needs for any launch of these sizes."""

    @abc.abstractmethod
    def enqueue(self, plan: Any, arguments: tuple[Any, ...]) -> None:
        """Run the launch, after this thread's earlier work. The arguments' types may be new ones."""


_registry = Registry("ka", Backend)  # type: ignore[type-abstract]
Backend._registry = _registry


def backends() -> list[str]:
    """The names of the installed back ends. This starts no driver."""
    return _registry.names()


def backend(name: str, /, **options: Any) -> Backend:
    """The back end of a name, such as "opencl", "cpu" or "simulator"."""
    return _registry.create(name, options)


def get_backend(array: object) -> Backend:
    """The back end that owns an array or a view of one. Raises TypeError if there is none."""
    return _registry.owner(array)
