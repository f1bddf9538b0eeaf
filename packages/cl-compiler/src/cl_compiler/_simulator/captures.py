"""Stand-ins for a kernel and its arguments, through which it reaches the simulator's arrays.

The user's objects are never changed. The front end has recorded the path to each array that the kernel uses,
and only the objects on those paths are copied, with those that lead to a function that `counting` rewrote.
"""

from __future__ import annotations

import copy
import enum
import functools
import inspect
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from cl_compiler._simulator import counting
from cl_compiler._source.matching import family
from cl_compiler._typing.foreign import is_wrapper
from cl_compiler._typing.paths import Path, Step


class Objects(dict[Path, Any]):
    """The object at the end of each path, in one launch."""

    def __init__(self, arguments: tuple[Any, ...], paths: Iterable[Path]) -> None:
        self._arguments = arguments
        for path in paths:
            self[path]

    def __missing__(self, path: Path) -> Any:
        if path.parent is None:
            found = self._arguments[path.key] if path.step is Step.ARGUMENT else path.key
        elif path.step is Step.ATTRIBUTE:
            found = getattr(self[path.parent], path.key)
        else:
            found = self[path.parent][path.key] if path.step is Step.ITEM else path.key(self[path.parent])
        self[path] = found
        return found


class _Link(NamedTuple):
    """An attribute or an item of an object. For a function, an item is a global."""

    step: Step
    key: Any
    target: Any
    path: Path | None = None


class StandIns:
    """Copies of the objects that lead to arrays, or to the functions that `codes` has other code for."""

    def __init__(
        self, objects: Objects, arrays: Mapping[Path, Any], codes: Mapping[types.FunctionType, types.CodeType]
    ) -> None:
        self._codes = codes
        self._arrays = arrays
        self._links: dict[int, list[_Link]] = {}
        self._made: dict[int, Any] = {}
        self._unfilled: list[Callable[[], None]] = []
        for path, found in objects.items():
            if path.parent is not None and path.step is not Step.CALL and path.key != "__globals__":
                link = _Link(path.step, path.key, found, path)
                self._links.setdefault(id(objects[path.parent]), []).append(link)
        distinct = {id(found): found for found in (*objects.values(), *codes)}
        for key, found in distinct.items():
            self._links.setdefault(key, []).extend(self._implied_links(found, distinct))
        # A kernel or an `@njit` function that a kernel calls is just its function.
        ends = [id(objects[path]) for path in arrays] + [
            key for key, found in distinct.items() if is_wrapper(found)
        ]
        self._leading = self._leading_to([*ends, *map(id, codes)])

    def _implied_links(self, found: Any, distinct: dict[int, Any]) -> Iterator[_Link]:
        if isinstance(found, types.FunctionType):
            names = {name for code in family(found.__code__) for name in code.co_names}
            yield from (link for link in self._links.get(id(found.__globals__), ()) if link.key in names)
        elif id(type(found)) in distinct:
            yield _Link(Step.ATTRIBUTE, "__class__", type(found))

    def _leading_to(self, ends: list[int]) -> set[int]:
        holders: dict[int, list[int]] = {}
        for holder, links in self._links.items():
            for link in links:
                holders.setdefault(id(link.target), []).append(holder)
        leading: set[int] = set()
        while ends:
            if (key := ends.pop()) not in leading:
                leading.add(key)
                ends += holders.get(key, ())
        return leading

    def of(self, found: Any, path: Path | None = None) -> Any:
        """What the simulated kernel gets in place of an object."""
        result = self._stand_in(found, path)
        while self._unfilled:
            self._unfilled.pop()()
        return result

    def _stand_in(self, found: Any, path: Path | None = None) -> Any:
        if path is not None and path in self._arrays:
            return self._arrays[path]
        if id(found) not in self._leading:
            return found
        if id(found) not in self._made:
            links = [link for link in self._links[id(found)] if id(link.target) in self._leading]
            self._made[id(found)] = self._copy(found, links)
        return self._made[id(found)]

    def _later(self, links: list[_Link], step: Step, store: Callable[[Any, Any], object]) -> None:
        """Fill a mutable copy after it has been registered, since its contents may refer back to it."""

        def fill() -> None:
            for link in links:
                if link.step is step:
                    store(link.key, self._stand_in(link.target, link.path))

        self._unfilled.append(fill)

    def _copy(self, found: Any, links: list[_Link]) -> Any:
        def part(key: Any, original: Any) -> Any:
            link = next((link for link in links if link.key == key), None)
            return original if link is None else self._stand_in(link.target, link.path)

        match found:
            case _ if is_wrapper(found):
                return part("__wrapped__", found.__wrapped__)
            case types.FunctionType():
                namespace = found.__globals__ | counting.GLOBALS
                self._later(links, Step.ITEM, namespace.__setitem__)
                cells = part("__closure__", found.__closure__)
                function = types.FunctionType(
                    self._codes.get(found, found.__code__), namespace, found.__name__, None, cells
                )
                function.__kwdefaults__, function.__defaults__ = found.__kwdefaults__, found.__defaults__
                defaults = [link for link in links if link.key != "__closure__"]
                self._later(defaults, Step.ATTRIBUTE, functools.partial(setattr, function))
                return function
            case types.MethodType():
                return types.MethodType(part("__func__", found.__func__), part("__self__", found.__self__))
            case functools.partial():
                given, named = part("args", found.args), part("keywords", found.keywords)
                bound = functools.partial(part("func", found.func), *given)
                self._unfilled.insert(0, lambda: bound.keywords.update(named))
                return bound
            case property():
                return found.getter(part("fget", found.fget))
            case tuple():
                items = [part(place, part(place - len(found), item)) for place, item in enumerate(found)]
                return tuple.__new__(part("__class__", type(found)), items)
            case np.ndarray() | np.generic() | enum.Enum() | enum.EnumType():
                return found
            case type():
                derived = _derive(found)
                self._later(links, Step.ATTRIBUTE, functools.partial(_set_in_class, derived))
                return derived
        copied = _shallow_copy(found)
        self._later(links, Step.ATTRIBUTE, functools.partial(_set_in_object, copied))
        self._later(links, Step.ITEM, functools.partial(_set_item, copied))
        return copied


def _derive(cls: type) -> type:
    names = {"__slots__": (), "__module__": cls.__module__, "__qualname__": cls.__qualname__}
    return types.new_class(cls.__name__, (cls,), exec_body=lambda namespace: namespace.update(names))


def _shallow_copy(found: Any) -> Any:
    if isinstance(found, types.CellType):
        return types.CellType()
    if isinstance(found, types.ModuleType):
        module = types.ModuleType(found.__name__)
        vars(module).update(vars(found))
        return module
    return dict(found) if isinstance(found, Mapping) else copy.copy(found)


def _set_item(container: Any, key: Any, value: Any) -> None:
    container[key] = value


def _set_in_class(cls: type, name: str, value: Any) -> None:
    static = isinstance(inspect.getattr_static(cls, name, None), staticmethod)
    setattr(cls, name, staticmethod(value) if static else value)


def _set_in_object(instance: Any, name: str, value: Any) -> None:
    cls = type(instance)
    member = inspect.getattr_static(cls, name, None)
    slot = isinstance(member, (types.MemberDescriptorType, types.GetSetDescriptorType))
    if slot or (hasattr(instance, "__dict__") and not inspect.isdatadescriptor(member)):
        object.__setattr__(instance, name, value)
    else:  # A property, or a method of an object with slots.
        derived = _derive(cls)
        setattr(derived, name, staticmethod(value))
        object.__setattr__(instance, "__class__", derived)
