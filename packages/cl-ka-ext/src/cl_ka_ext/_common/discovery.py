"""Find back ends through the `kernel_backends` entry point."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import pluggy

from .parameters import type_name

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from .host import HostBackend

_Backend = TypeVar("_Backend", bound="HostBackend")

GROUP = "kernel_backends"
hookimpl = pluggy.HookimplMarker(GROUP)
_hookspec = pluggy.HookspecMarker(GROUP)
_HOOKS = ("ka_backends", "ki_backends")

_discovering = threading.RLock()
_plugins: dict[str, pluggy.PluginManager] | None = None
_problems: list[str] = []


class _Hooks:
    @_hookspec
    def ka_backends(self) -> None:
        """Return a mapping from names to subclasses of `ka.Backend`. Start no driver."""

    @_hookspec
    def ki_backends(self) -> None:
        """Return a mapping from names to subclasses of `ki.Backend`. Start no driver."""


def _load(entry: EntryPoint, label: str, problems: list[str]) -> pluggy.PluginManager | None:
    """Each plug-in has a manager of its own, so that whatever fails in it can be named and left out."""
    manager = pluggy.PluginManager(GROUP)
    manager.add_hookspecs(_Hooks)
    try:
        plugin = entry.load()
        manager.register(plugin)
    except (Exception, SystemExit) as error:
        problems.append(f"{label} failed to load: {type(error).__name__}: {error}")
        return None
    hooks = [caller.name for caller in manager.get_hookcallers(plugin) or ()]
    advice = f'The hooks are ka_backends() and ki_backends(), marked with pluggy.HookimplMarker("{GROUP}").'
    if not hooks:
        problems.append(f"{label} implements no hook. {advice}")
    for name in hooks:
        if name not in _HOOKS and not any(
            each.optionalhook for each in getattr(manager.hook, name).get_hookimpls()
        ):
            problems.append(f"{label} implements the unknown hook {name}(). {advice}")
    return manager


def _installed(problems: list[str]) -> dict[str, pluggy.PluginManager]:
    global _plugins
    if _plugins is None:
        from importlib.metadata import entry_points

        # The first plug-in to claim a name or an array type gets it, so the order must be fixed.
        entries = sorted(
            entry_points(group=GROUP), key=lambda one: (not one.value.startswith("cl_ka_ext."), one.name)
        )
        labelled = {f"the {GROUP} plug-in {entry.name!r} ({entry.value})": entry for entry in entries}
        loaded = {label: _load(entry, label, problems) for label, entry in labelled.items()}
        _plugins = {label: manager for label, manager in loaded.items() if manager is not None}
    return _plugins


class Registry(Generic[_Backend]):
    """The back ends of one interface, found at first use."""

    def __init__(self, interface: str, base: type[_Backend]) -> None:
        self._interface = interface
        self._base = base
        self._found: dict[str, type[_Backend]] | None = None

    def _ask(
        self, label: str, manager: pluggy.PluginManager, problems: list[str]
    ) -> Mapping[str, type[_Backend]]:
        hook = f"{self._interface}_backends"
        try:
            offered: object = next(iter(getattr(manager.hook, hook)()), {})
        except (Exception, SystemExit) as error:
            problems.append(f"{label} failed in {hook}(): {type(error).__name__}: {error}")
            return {}
        if isinstance(offered, Mapping) and all(
            isinstance(name, str) and isinstance(cls, type) and issubclass(cls, self._base)
            for name, cls in offered.items()
        ):
            return offered
        wanted = f"a mapping from names to subclasses of {self._interface}.Backend"
        problems.append(f"{label} must return {wanted} from {hook}(), not {offered!r}")
        return {}

    def classes(self) -> dict[str, type[_Backend]]:
        """Each back end's class by name. The first call warns of every plug-in that cannot be used."""
        if self._found is None:
            problems: list[str] = []
            with _discovering:
                if self._found is None:
                    self._found = self._collect(problems)
                    _problems.extend(problems)
            for problem in problems:
                warnings.warn(problem, RuntimeWarning, stacklevel=4)
        return self._found

    def _collect(self, problems: list[str]) -> dict[str, type[_Backend]]:
        found: dict[str, type[_Backend]] = {}
        for label, manager in _installed(problems).items():
            for name, cls in self._ask(label, manager, problems).items():
                if found.setdefault(name, cls) is not cls:
                    problems.append(
                        f"{label} offers a {self._interface} back end {name!r}, but that name is taken"
                    )
        return found

    def names(self) -> list[str]:
        """The names of the back ends."""
        return list(self.classes())

    def create(self, name: str, options: Mapping[str, Any]) -> _Backend:
        """The back end of a name."""
        classes = self.classes()
        if not isinstance(name, str):
            raise TypeError(f"a back end's name is a string, not {type(name).__name__}")
        if name not in classes:
            known = ", ".join(map(repr, classes)) or "none"
            missing = f"there is no {self._interface} back end {name!r}; there are {known}"
            raise ValueError("\n".join([missing, *_problems]))
        return classes[name](**options)

    def owner(self, array: object) -> _Backend:
        """The back end whose array this is."""
        for cls in self.classes().values():
            if (backend := cls.for_array(array)) is not None:
                return backend
        kind = type_name(array)
        raise TypeError("\n".join([f"no {self._interface} back end has arrays of type {kind}", *_problems]))
