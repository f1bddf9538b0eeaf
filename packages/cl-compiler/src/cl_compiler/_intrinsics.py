"""The functions that mean something only inside a kernel.

The compiler looks each call up in its table of meanings. In the simulator, the call goes to the running
work-item's method of the same name.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from numpy.typing import DTypeLike, NDArray

_T = TypeVar("_T")

running_item: ContextVar[Any] = ContextVar("running_item")


def work_item(caller: str) -> Any:
    """The work-item that CPython is running. Outside a kernel, the error names the caller."""
    if (item := running_item.get(None)) is None:
        raise RuntimeError(f"{caller}() can only be called inside a kernel")
    return item


def _forward(name: str, *arguments: Any) -> Any:
    return getattr(work_item(name), name)(*arguments)


if TYPE_CHECKING:
    Const: TypeAlias = Any
else:

    class Const:
        """Annotates a parameter whose value is fixed at compile time. Each new value compiles again."""


def global_id(axis: int | None = None) -> int:
    """This work-item's position in the launch. The last axis varies fastest; rank 1 may omit the axis."""
    return int(_forward("global_id", axis))


def local_id(axis: int | None = None) -> int:
    """This work-item's position in its work-group."""
    return int(_forward("local_id", axis))


def group_id(axis: int | None = None) -> int:
    """The position of this work-group in the launch."""
    return int(_forward("group_id", axis))


def global_size(axis: int | None = None) -> int:
    """The `global_size` of the launch."""
    return int(_forward("global_size", axis))


def local_size(axis: int | None = None) -> int:
    """The size of a work-group."""
    return int(_forward("local_size", axis))


def num_groups(axis: int | None = None) -> int:
    """The number of work-groups."""
    return int(_forward("num_groups", axis))


def barrier() -> None:
    """Wait for the whole work-group, and make its writes to local and global memory visible within it."""
    _forward("barrier")


def local_array(shape: int | tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An uninitialised array that the work-group shares, one for each call site and chain of callers.

    Each extent is a constant, or arithmetic on integer arguments, shapes and sizes of the launch.
    """
    array: NDArray[Any] = _forward("local_array", shape, dtype)
    return array


def unroll(iterable: Iterable[_T]) -> Iterable[_T]:
    """Mark a loop to be unrolled at compile time, so that its variable is a constant in each copy."""
    return iterable


def independent(span: range) -> range:
    """Promise that a loop's iterations may run at once, and that its sums may be taken in any order."""
    return span


def has_feature(name: str) -> bool:
    """Whether the device has a feature, as a compile-time constant."""
    return bool(_forward("has_feature", name))


def launch_rank() -> int:
    """The number of axes of the launch, as a compile-time constant."""
    return int(_forward("launch_rank"))


def launch_argument(position: int) -> Any:
    """An argument of the kernel itself, from any helper."""
    return _forward("launch_argument", position)


def stop_unless(condition: object) -> None:
    """End this work-item as padding unless the condition holds. It still reaches every barrier."""
    _forward("stop_unless", condition)


def read_only(array: _T) -> _T:
    """A view of an array through which any write is refused."""
    view: _T = _forward("read_only", array)
    return view


def constant_call(function: Callable[..., _T], *arguments: Any) -> _T:
    """Call a pure host function at compile time, on arguments that are known then."""
    return function(*arguments)
