"""The host side of a back end, which both interfaces share: devices, memory and ordering."""

from __future__ import annotations

import abc
import math
import operator
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from .nested import check_leaf, is_array, is_storable, map_leaves
from .sizes import Size, Sizes, as_sizes

if TYPE_CHECKING:
    from .discovery import Registry

_T = TypeVar("_T")


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What one device can do. Triples are in NumPy's order, and every capability defaults to false."""

    max_work_group_size: int
    max_work_group_dims: tuple[int, int, int]
    max_num_groups: tuple[int, int, int] = (2**31 - 1,) * 3
    multiprocessor_count: int = 1
    supports_float64: bool = False
    supports_atomics: bool = False
    supports_unified: bool = False
    sub_group_size: int | None = None
    """The width of a sub-group, if it is the same for every kernel."""
    shuffle_dtypes: frozenset[np.dtype[Any]] = frozenset()


class Event(Protocol):
    """A point in a back end's work."""

    def wait(self) -> None:
        """Return when the work up to this point is done."""


class _Finished:
    def wait(self) -> None:
        """The work was done before the event was made."""


_limits: dict[tuple[type, Hashable], Limits] = {}


class HostBackend(abc.ABC):
    """What `ka.Backend` and `ki.Backend` have in common. A back end implements the abstract methods."""

    _registry: ClassVar[Registry[Any]]

    @abc.abstractmethod
    def new_array(self, shape: Sizes, dtype: np.dtype[Any], unified: bool) -> Any:
        """An uninitialised array on the active device, from arguments that are already checked."""

    @abc.abstractmethod
    def copy_array(self, destination: Any, source: Any) -> None:
        """After earlier work, copy in C order between equally long arrays: the back end's or NumPy's."""

    @abc.abstractmethod
    def owns(self, array: object) -> bool:
        """Whether this is an array that kernels on the back end's device can use as it is."""

    @abc.abstractmethod
    def query_limits(self, device: Any) -> Limits:
        """Ask a device what it can do. This is called once for each."""

    @abc.abstractmethod
    def synchronize(self) -> None:
        """Wait for this thread's work on the back end, and raise the exceptions of its kernels."""

    # What a back end may override.

    @classmethod
    def for_array(cls, array: object) -> Self | None:
        """The back end that `get_backend` gives for an array, or None if it is not one of its arrays."""
        return None

    @property
    def functional(self) -> bool:
        """Whether the back end can run kernels here. This never raises."""
        return True

    @property
    def devices(self) -> Sequence[Any]:
        """The devices that `set_device` chooses among."""
        return (type(self).__name__,)

    def device(self, array: object = None) -> Any:
        """The device that work goes to now, or the one that holds an array. This switches nothing."""
        return self.devices[0]

    def activate(self) -> Any:
        """Make `device()` current for this thread or task, and return it. All work begins with this."""
        return self.device()

    def use(self, device: Any) -> None:  # noqa: B027 - with one device there is nothing to do
        """Send this thread's or task's work to one of `devices`. Users call `set_device`."""

    def unsafe_free(self, array: Any) -> None:  # noqa: B027 - the garbage collector may do it
        """Give an array's memory back now. Neither it nor its views may be used again."""

    async def synchronize_async(self) -> None:
        """Like `synchronize`, while other asyncio tasks run."""
        self.synchronize()

    def record_event(self) -> Event:
        """An event for all the work that this thread has given to the back end."""
        self.synchronize()
        return _Finished()

    def wait_event(self, event: Event) -> None:
        """Make this thread's later work on the back end wait for an event of any thread or back end."""
        event.wait()

    # What is the same for all back ends.

    def _limits(self, device: Hashable) -> Limits:
        found = _limits.get((type(self), device))
        if found is None:
            found = _limits[type(self), device] = self.query_limits(device)
        return found

    @property
    def limits(self) -> Limits:
        """Everything that the device can do."""
        return self._limits(self.device())

    @property
    def supports_float64(self) -> bool:
        """Whether kernels can compute in float64."""
        return self.limits.supports_float64

    @property
    def supports_atomics(self) -> bool:
        """Whether kernels have atomics on 32-bit integers and floats, in global and local memory."""
        return self.limits.supports_atomics

    @property
    def supports_unified(self) -> bool:
        """Whether there are arrays that `np.asarray(a, copy=False)` shows to the host in place."""
        return self.limits.supports_unified

    @property
    def max_work_group_size(self) -> int:
        """The most work-items in a group. A particular kernel may allow fewer."""
        return self.limits.max_work_group_size

    @property
    def device_count(self) -> int:
        """The number of `devices`."""
        return len(self.devices)

    def set_device(self, device: Any) -> None:
        """Send this thread's or task's work to one of `devices`, given as itself or by its index."""
        devices = self.devices
        if hasattr(device, "__index__") and 0 <= operator.index(device) < len(devices):
            device = devices[operator.index(device)]
        elif device not in devices:
            listed = "; ".join(f"{index}: {each}" for index, each in enumerate(devices))
            raise ValueError(f"{self!r} has no device {device!r}. Its devices are {listed}")
        self.use(device)

    def allocate(self, shape: Size, dtype: DTypeLike, *, unified: bool = False) -> Any:
        """An uninitialised array."""
        extents, kind = as_sizes(shape, "shape"), np.dtype(dtype)
        if not is_storable(kind):
            raise TypeError(f"an array of dtype {kind} cannot live on a device")
        device = self.activate()
        if unified and not self._limits(device).supports_unified:
            raise ValueError(f"{device} has no unified memory; test `backend.supports_unified`")
        return self.new_array(extents, kind, bool(unified))

    def fill_array(self, array: Any, value: np.ndarray[Any, Any]) -> None:
        """Set every element to a 0-d array of the same dtype. A back end may have a faster way."""
        self.copy_array(array, np.broadcast_to(value, array.shape))

    def zeros(self, shape: Size, dtype: DTypeLike, *, unified: bool = False) -> Any:
        """An array of zeros."""
        array = self.allocate(shape, dtype, unified=unified)
        self.fill_array(array, np.zeros((), array.dtype))
        return array

    def ones(self, shape: Size, dtype: DTypeLike, *, unified: bool = False) -> Any:
        """An array of ones."""
        array = self.allocate(shape, dtype, unified=unified)
        self.fill_array(array, np.ones((), array.dtype))
        return array

    def copyto(self, destination: _T, source: Any) -> _T:
        """Copy in C order between arrays with equally many elements, and return the destination.

        Either may be a NumPy array. Dtypes convert as in `np.copyto`.
        """
        target: Any = destination
        for role, array in (("destination", target), ("source", source)):
            if not is_array(array):
                raise TypeError(f"the {role} of copyto() must be an array, not {type(array).__name__}")
        if math.prod(target.shape) != math.prod(source.shape):
            raise ValueError(
                f"cannot copy shape {source.shape} into shape {target.shape}: the lengths differ"
            )
        if not np.can_cast(source.dtype, target.dtype, "same_kind"):
            raise TypeError(f"cannot copy {source.dtype} into {target.dtype}; convert the source first")
        self.activate()
        if not (isinstance(source, np.ndarray) or self.owns(source)):
            source = self._download(source)
        if isinstance(target, np.ndarray) or self.owns(target):
            self.copy_array(target, source)
        else:
            self._registry.owner(target).copy_array(target, self._download(source))
        return destination

    def _download(self, array: Any) -> Any:
        if isinstance(array, np.ndarray):
            return array
        host = np.empty(array.shape, array.dtype)
        (self if self.owns(array) else self._registry.owner(array)).copy_array(host, array)
        return host

    def _upload(self, array: Any) -> Any:
        if self.owns(array):
            return array
        return self.copyto(self.allocate(array.shape, np.dtype(array.dtype).newbyteorder("=")), array)

    def adapt(self, value: _T, *, to_host: bool = False, name: str = "value") -> _T:
        """Move the arrays in nested tuples and dataclasses to this back end, or to the host.

        Arrays that are there already, and all other parts, stay the same objects. Errors call it `name`.
        """
        moved: dict[int, Any] = {}

        def move(part: Any, path: str) -> Any:
            if is_array(part) and id(part) not in moved:
                if not to_host:
                    check_leaf(part, path)
                try:
                    moved[id(part)] = self._download(part) if to_host else self._upload(part)
                except TypeError as error:
                    raise TypeError(f"`{path}` cannot be moved: {error}") from None
            return moved.get(id(part), part)

        adapted: _T = map_leaves(move, value, name)
        return adapted

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, HostBackend) or type(other) is not type(self):
            return NotImplemented
        return self is other or not (self.functional and other.functional) or self.device() == other.device()

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"
