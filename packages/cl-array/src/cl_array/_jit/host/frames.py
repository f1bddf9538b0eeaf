"""The state of one call of a rewritten function, and of the outermost call that led to it."""

from __future__ import annotations

import ast
import functools
import sysconfig
import types
import warnings
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

import cl_core as cl
from cl_array._base.language import clc
from cl_array._jit.front.inputs import is_settled, package_of
from cl_array._jit.front.syntax import exits
from cl_array._jit.front.tracer import Options
from cl_array._jit.front.values import UNBOUND, TooLarge, Unsupported
from cl_array._jit.host import bridging
from cl_array._jit.host.rewriting import ENTER, Place, Rewritten, rewrite
from cl_array._jit.host.sites import Site, Variant
from cl_array._jit.markers import PerformanceWarning

_PATIENCE = 32
"""The iterations of a loop, or calls of a helper, that may run no region before none is sought."""
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})


class Session:
    """One call of a `jit` function, with the helpers that it calls."""

    __slots__ = ("device", "idle", "key", "observer", "on_device", "options", "package", "runs")

    def __init__(
        self,
        device: cl.Device,
        options: Options,
        on_device: bool,
        package: str,
        observer: Callable[..., None] | None,
    ) -> None:
        self.device, self.options, self.on_device, self.package = device, options, on_device, package
        self.key = device, options, on_device
        self.runs = 0
        """The regions that have run."""
        self.idle: dict[object, tuple[int, int]] = {}
        self.observer = observer

    def is_idle(self, what: object) -> bool:
        """Count a loop's iteration or a helper's call, and say whether many in a row have run no region."""
        count, runs = self.idle.get(what, (0, -1))
        count = count + 1 if runs == self.runs else 0
        self.idle[what] = count, self.runs
        return count > _PATIENCE and not self.on_device and not self.options.strict


class Host:
    """The rewritten code of a function, and the sites in it."""

    def __init__(self, rewritten: Rewritten) -> None:
        self.rewritten = rewritten
        self.sites: dict[Any, list[Site | None]] = {}
        self.warned: set[Any] = set()

    def sites_for(self, key: tuple[cl.Device, Options, bool]) -> list[Site | None]:
        """The site of each place, where it has been reached."""
        return self.sites.get(key) or self.sites.setdefault(key, [None] * len(self.rewritten.places))

    def function_for(self, original: types.FunctionType, enter: Callable[..., Any]) -> types.FunctionType:
        """The function that does what the original would do now."""
        code = self.rewritten.code
        cells = dict(zip(original.__code__.co_freevars, original.__closure__ or (), strict=True))
        cells[ENTER] = types.CellType(enter)
        made = types.FunctionType(
            code,
            original.__globals__,
            original.__name__,
            original.__defaults__,
            tuple(map(cells.__getitem__, code.co_freevars)),
        )
        made.__kwdefaults__ = original.__kwdefaults__
        return made


_hosts: dict[int, Host | Unsupported] = {}


def host_of(function: types.FunctionType) -> Host | Unsupported:
    """The rewritten form of a function's code, or why it has none."""
    code = function.__code__
    if (found := _hosts.get(id(code))) is None:
        try:
            found = Host(rewrite(function))
        except (Unsupported, RecursionError, SyntaxError) as error:
            found = Unsupported(error.reason if isinstance(error, Unsupported) else "it is nested too deeply")
        _hosts[id(code)] = found
        weakref.finalize(code, _hosts.pop, id(code), None).atexit = False
    return found


def _enter(
    host: Host, function: types.FunctionType, session: Session, variables: types.FunctionType
) -> tuple[Frame, list[bool]]:
    frame = Frame(host, function, variables.__closure__ or (), session)
    return frame, frame.plain


AS_WRITTEN = object()
"""What an outermost call returns at once, if the plain function is faster."""


def outermost(
    host: Host,
    function: types.FunctionType,
    key: tuple[cl.Device, Options, bool],
    package: str,
    observer: Callable[..., None] | None = None,
) -> types.FunctionType:
    """The function for a call from outside `jit`. If it is one region, that runs with no frame or session."""
    sites, on_device = host.sites_for(key), key[2]
    site = sites[0] = sites[0] or Site(host.rewritten, host.rewritten.places[0], *key)

    def enter(variables: types.FunctionType) -> tuple[Any, list[bool] | None]:
        cells = variables.__closure__ or ()
        variant, entered = found = site.find(function, cells)
        if variant.is_whole and observer is None and (region := variant.region) is not None:
            plan = region.plan(entered)
            if plan.program is not None and (values := region.run(plan, entered)) is not None:
                return values[exits.RESULT] if values[exits.RETURNED] else None, None
            if not on_device:
                return AS_WRITTEN, None
        frame = Frame(host, function, cells, Session(*key, package, observer), found)
        return frame, frame.plain

    return host.function_for(function, enter)


def _is_innermost_loop(node: ast.stmt) -> bool:
    loops = [each for each in ast.walk(node) if isinstance(each, ast.For | ast.While)]
    return loops == [node]


class Frame:
    """What a rewritten function asks as it runs."""

    __slots__ = (
        "_cells",
        "_done",
        "_end",
        "_found",
        "_function",
        "_gave_up",
        "_host",
        "_returned",
        "_session",
        "_sites",
        "_start",
        "plain",
    )

    def __init__(
        self,
        host: Host,
        function: types.FunctionType,
        cells: tuple[types.CellType, ...],
        session: Session,
        found: tuple[Variant, Any] | None = None,
    ) -> None:
        self._host, self._function, self._cells, self._session = host, function, cells, session
        self._found = found
        """The variant for the first place and its inputs, if they are known."""
        self._sites = host.sites_for(session.key)
        self.plain = [False] * len(self._sites)
        """For the place of each loop, whether it runs as it was written."""
        self._start = self._end = 0
        self._done = False
        """Whether a region has run the places between those two, or else has left them all to CPython."""
        self._gave_up = False
        """Whether the statement is past a limit. Its parts and its helpers then seek no regions either."""
        self._returned: tuple[Any, ...] = ()

    def is_due(self, number: int) -> bool:
        """Run any region that begins at a place, and say whether CPython must run the statement there."""
        if self._start < number < self._end:
            return not self._done
        while (values := self._region_at(number)) is not None:
            if (
                values.get(exits.LEFT, True) or self._returned
            ):  # Otherwise a `while` loop has more iterations.
                return False
        return True

    def _region_at(self, number: int) -> dict[str, Any] | None:
        """Run the region at a place, if there is one, and give the variables that it has set."""
        current, place = self._session, self._host.rewritten.places[number]
        if (site := self._sites[number]) is None:
            site = self._sites[number] = Site(self._host.rewritten, place, *current.key)
        variant, entered = self._found or site.find(self._function, self._cells)
        self._found = None
        region, values, plan = variant.region, None, None
        if region is None:
            self._refused(place, variant)
        elif (plan := region.plan(entered)).program is not None:
            values = region.run(plan, entered)
        if current.observer is not None:
            current.observer(self._host.rewritten, place, variant, plan)
        self._gave_up = isinstance(variant.problem, TooLarge)
        self._start, self._end, self._done = (
            number,
            place.ends[variant.count - 1] if region else place.ends[0] * self._gave_up,
            values is not None,
        )
        if region is None or values is None:
            return None
        current.runs += 1
        for name in self._host.rewritten.downloaded & values.keys() if region.on_device else ():
            if isinstance(values[name], np.generic):
                values[name] = bridging.uploaded(values[name], current.device, scalars=True)
        self._returned = (values[exits.RESULT],) if values.get(exits.RETURNED) else ()
        for name, cell in zip(self._host.rewritten.names, self._cells, strict=True):
            if name in values:
                cell.cell_contents = values[name]
                if values[name] is UNBOUND:
                    del cell.cell_contents
        return values

    def _refused(self, place: Place, variant: Variant) -> None:
        problem, node = variant.problem, place.statements[0]
        assert problem is not None and problem.origin is not None
        origin = problem.origin
        where = f'  File "{origin.file}", line {origin.line}, in {origin.function}\n    {origin.text.strip()}'
        is_jump = place.in_loop and exits.contains([node], ast.Break, ast.Continue)
        if problem.library or is_jump or problem.reason.startswith(("it raises", "it always raises")):
            return
        if self._session.options.strict:
            raise clc.CompileError(
                f"a statement cannot be compiled: {problem.reason}\n{where}\n"
                "Change it, or leave `strict=True` out so that CPython runs it."
            )
        if origin not in self._host.warned and _is_innermost_loop(node):
            self._host.warned.add(origin)
            message = f"the loop on line {node.lineno} runs in CPython: {problem.reason}\n{where}"
            warnings.warn_explicit(message, PerformanceWarning, origin.file, origin.line)

    def is_plain(self, number: int) -> bool:
        """Say, as an iteration of a loop begins, whether to run it as it was written."""
        self.plain[number] = self._session.is_idle((self._host, number))
        return self.plain[number] or (self._start <= number < self._end and not self._session.on_device)

    def has_returned(self) -> bool:
        """Whether the last region reached a `return`."""
        return bool(self._returned)

    def result(self) -> Any:
        """What it returned."""
        return self._returned[0]

    def callee(self, function: Any) -> Any:
        """What to call in place of a function."""
        current = self._session
        if isinstance(function, types.MethodType) and isinstance(function.__func__, types.FunctionType):
            inner = self.callee(function.__func__)
            return function if inner is function.__func__ else types.MethodType(inner, function.__self__)
        if not isinstance(function, types.FunctionType) or is_settled(function):
            return bridging.bridged(function, current.device) if current.on_device else function
        code = function.__code__
        is_foreign = code.co_filename.startswith(_INSTALLED) and package_of(function) != current.package
        if is_foreign or self._gave_up or function is self._function or current.is_idle(code):
            return function
        host = host_of(function)
        if not isinstance(host, Host):
            return function
        return host.function_for(function, functools.partial(_enter, host, function, current))
