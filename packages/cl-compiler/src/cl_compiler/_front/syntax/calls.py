"""Calls: find what a callable means, bind its arguments, and inline it."""

from __future__ import annotations

import ast
import functools
import inspect
import types
from collections.abc import Callable, Hashable
from typing import Any, cast

import numpy as np

from cl_compiler import _numbers, _source
from cl_compiler._errors import Refusal
from cl_compiler._front.arrays import elements, lazy_arrays
from cl_compiler._front.control import flow
from cl_compiler._front.control.interpreter import Interpreter
from cl_compiler._front.control.junctions import Junction
from cl_compiler._front.control.scope import Closure, Frame, assigned_names
from cl_compiler._front.objects import iteration, operators
from cl_compiler._front.objects.construction import construct
from cl_compiler._front.objects.methods import special_method
from cl_compiler._front.syntax import statements
from cl_compiler._source.annotated import signature_of
from cl_compiler._typing import foreign, limits
from cl_compiler._typing.libraries import is_library_function, module_of
from cl_compiler._typing.meanings import Lowering
from cl_compiler._typing.paths import Step, Test
from cl_compiler._typing.structure import describe, is_known
from cl_compiler._typing.values import (
    Host,
    Keywords,
    Partial,
    PyValue,
    Unusable,
    is_number,
    weak_boolean,
)

_PURE = frozenset({np.finfo, np.iinfo, np.issubdtype, np.promote_types, np.can_cast, issubclass, ord, chr})
"""Host functions that the compiler calls itself, on constants."""
_OUTSIDE_HELP = "Compute the value on the host, or give the function a device meaning with `overload`."


def _is_compilable(function: object) -> bool:
    """Whether to compile a function's own code. NumPy's and SciPy's would fail with confusing errors."""
    return isinstance(function, types.FunctionType) and module_of(function).partition(".")[0] not in (
        "numpy",
        "scipy",
    )


def name_of(function: Any) -> str:
    """What a message calls a host function."""
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", None) or repr(function)
    module = getattr(function, "__module__", None) or "builtins"
    public = module.partition("._")[0].lstrip("_")
    return name if module in ("builtins", "__main__") else f"{public}.{name}"


def call(
    context: Interpreter, function: PyValue, arguments: tuple[PyValue, ...], keywords: dict[str, PyValue]
) -> PyValue:
    """Compile a call of any value."""
    if isinstance(function, Lowering):
        return _lower(context, function, "the method", arguments, keywords)
    if isinstance(function, Partial):
        return call(
            context, function.function, (*function.arguments, *arguments), {**function.keywords, **keywords}
        )
    if isinstance(function, Closure):
        return _inline(context, function, arguments, keywords)
    if isinstance(function, types.FunctionType):
        function = Host(
            function,
            None if is_library_function(function) else context.importer.root(function, function.__name__),
        )
    target: Any = function.object if isinstance(function, Host) else function
    layer = context.meanings.layer_of(target) if callable(target) and isinstance(target, Hashable) else None
    meaning = _numbers.special_function(target) if layer is None else layer[target]
    if meaning is not None:
        context.importer.exact(function)
        if isinstance(meaning, Lowering):
            if meaning.numeric and not all(map(is_number, arguments)):
                return _lower_numeric(context, target, meaning, arguments, keywords)
            return _lower(context, meaning, f"{name_of(target)}()", arguments, keywords)
        entry = context.importer.root(layer).child(Step.ITEM, target, f"the overload of {name_of(target)}")
        return _inline(context, cast(Host, context.importer.take(Host(meaning, entry))), arguments, keywords)
    foreign.refuse_host_random(target)
    if isinstance(function, Host) and _is_compilable(target):
        if function.path is not None and not is_library_function(target):
            for layer in context.meanings.layers:
                overload = function.path.child(Step.CALL, layer.get, "an overload")
                context.importer.precondition(overload, Test.IDENTITY, None)
        return _inline(context, function, arguments, keywords)
    return _call_object(context, function, arguments, keywords)


def _call_object(
    context: Interpreter, function: PyValue, arguments: tuple[PyValue, ...], keywords: dict[str, PyValue]
) -> PyValue:
    target = function.object if isinstance(function, Host) else function
    if isinstance(function, Host) and foreign.is_wrapper(target):
        return call(context, context.importer.attribute(function, "__wrapped__"), arguments, keywords)
    if foreign.is_prange(target):
        return call(context, range, arguments, keywords)
    if isinstance(target, type) and target not in _PURE:
        context.ending = False
        return construct(context, target, arguments, keywords)
    library = getattr(type(target), "__module__", "").partition(".")[0] == "numpy"
    if not library and (method := special_method(context, function, "__call__")):
        return call(context, method, arguments, keywords)
    if not callable(target):
        raise Refusal(f"{describe(function)} is not callable")
    owner = getattr(target, "__self__", None)
    if (isinstance(target, Hashable) and target in _PURE) or isinstance(owner, (str, tuple, np.dtype)):
        if is_known((*arguments, *keywords.values())):
            context.importer.exact(function)
            return context.importer.take(Host(context.on_host(target, *arguments, **keywords), None))
        raise Refusal(f"a kernel can call {name_of(target)}() only on constants", "Use an f-string for text.")
    raise Refusal(f"a kernel cannot call {name_of(target)}()", _OUTSIDE_HELP)


def _lower(
    context: Interpreter,
    lowering: Lowering,
    name: str,
    arguments: tuple[PyValue, ...],
    keywords: dict[str, PyValue],
) -> PyValue:
    function: Callable[..., PyValue] = lowering.function
    context.ending = False
    try:
        if not lowering.elementwise or (not keywords and all(map(is_number, arguments))):
            return function(context, *arguments, **keywords)
        if "out" in keywords:
            raise Refusal(
                f"{name} does not take `out=` in a kernel", "Assign the result, as in `y[:] = ...`."
            )
        count, names = len(arguments), tuple(keywords)

        def one(*values: PyValue) -> PyValue:
            return function(context, *values[:count], **dict(zip(names, values[count:], strict=True)))

        return lazy_arrays.elementwise(context, one, (*arguments, *keywords.values()))
    except TypeError:
        try:
            signature_of(function).bind(context, *arguments, **keywords)
        except TypeError as mismatch:
            raise Refusal(f"a kernel cannot call {name} this way: {mismatch}") from None
        raise


def _lower_numeric(
    context: Interpreter,
    target: Callable[..., Any],
    lowering: Lowering,
    arguments: tuple[PyValue, ...],
    keywords: dict[str, PyValue],
) -> PyValue:
    """Call a function of numbers on other values: enums, 0-d arrays, or objects with special methods."""
    if target is bool:
        return weak_boolean(operators.truth(context, arguments[0]))
    if getattr(target, "__module__", "") == "_operator" and not keywords:
        return operators.apply(context, target, *arguments)
    if target in (abs, float, int) and (
        method := special_method(context, arguments[0], f"__{target.__name__}__")
    ):
        return context.call(method)
    numbers = tuple(operators.numeric(context, elements.unwrap(context, argument)) for argument in arguments)
    return _lower(context, lowering, f"{name_of(target)}()", numbers, keywords)


def local_names(node: ast.FunctionDef | ast.Lambda) -> frozenset[str]:
    """A function's parameters and variables."""
    names: frozenset[str] | None = node.__dict__.get("local_names")
    if names is None:
        listed = node.args
        parameters = [*listed.posonlyargs, *listed.args, *listed.kwonlyargs, listed.vararg, listed.kwarg]
        names = frozenset({*assigned_names(node), *(one.arg for one in parameters if one)})
        node.__dict__["local_names"] = names
    return names


def open_frame(context: Interpreter, function: Host | Closure) -> tuple[Frame, ast.FunctionDef | ast.Lambda]:
    """A frame for a call of a function, with no variables yet, and the function's syntax."""
    if isinstance(function, Closure):
        outer, node = function.frame, function.node
        name = getattr(node, "name", "<lambda>")
        return Frame(
            name, outer.source, outer.function, outer.in_library, local_names(node), parent=outer
        ), node
    target, importer = function.object, context.importer
    if target.__code__.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise Refusal(f"a kernel cannot run `async def {target.__name__}`", "Use a plain function.")
    in_library = is_library_function(target)
    if function.path is not None:
        importer.precondition(
            function.path.child(Step.ATTRIBUTE, "__code__", function.path.label),
            Test.IDENTITY,
            target.__code__,
        )
        if not in_library:
            importer.precondition(
                function.path.child(Step.ATTRIBUTE, "__globals__"), Test.IDENTITY, target.__globals__
            )
    source = _source.definition(target)
    captures = Host(target, function.path)
    return Frame(target.__code__.co_name, source, captures, in_library, local_names(source.node)), source.node


def _default(context: Interpreter, function: Host | Closure, name: str, from_end: int | None) -> PyValue:
    if isinstance(function, Closure):
        return function.defaults.get(name, _default)
    host, importer = Host(function.object, function.path), context.importer
    defaults = importer.follow(host, Step.ATTRIBUTE, "__defaults__" if from_end else "__kwdefaults__")
    if len(defaults.object or ()) < from_end if from_end else name not in (defaults.object or ()):
        return _default
    return importer.take(importer.follow(defaults, Step.ITEM, -from_end if from_end else name, name))


def _bind(
    context: Interpreter,
    function: Host | Closure,
    frame: Frame,
    listed: ast.arguments,
    arguments: tuple[PyValue, ...],
    keywords: dict[str, PyValue],
) -> None:
    variables, positional = frame.variables, [one.arg for one in (*listed.posonlyargs, *listed.args)]
    variables.update(zip(positional, arguments, strict=False))
    if listed.kwarg:
        named = {one.arg for one in (*listed.args, *listed.kwonlyargs)}
        variables[listed.kwarg.arg] = Keywords({n: value for n, value in keywords.items() if n not in named})
        keywords = {name: value for name, value in keywords.items() if name in named}
    if listed.vararg:
        variables[listed.vararg.arg] = arguments[len(positional) :]
    elif len(arguments) > len(positional):
        raise Refusal(
            f"{frame.name}() takes {len(positional)} positional arguments, and is given {len(arguments)}"
        )
    for name, value in keywords.items():
        if name in variables or not any(name == one.arg for one in (*listed.args, *listed.kwonlyargs)):
            problem = "two values for" if name in variables else "the unexpected keyword argument"
            raise Refusal(f"{frame.name}() is given {problem} `{name}`")
        variables[name] = value
    missing = [
        (name, len(positional) - place) for place, name in enumerate(positional) if name not in variables
    ]
    for name, from_end in (
        *missing,
        *((one.arg, None) for one in listed.kwonlyargs if one.arg not in variables),
    ):
        variables[name] = _default(context, function, name, from_end)
        if variables[name] is _default:
            raise Refusal(f"{frame.name}() is missing the argument `{name}`")
    if not frame.in_library:
        for value in variables.values():
            iteration.refuse_storing(value)


def run_function(
    context: Interpreter, frame: Frame, node: ast.FunctionDef | ast.Lambda, last: bool = False
) -> PyValue:
    """Compile a function's body in its frame. With `last`, nothing follows, so a return ends the item."""

    def body() -> None:
        if isinstance(node, ast.Lambda):
            context.point_at(node)
            raise statements.leave(context, context.evaluate(node.body))
        if last and isinstance(node.body[-1], ast.Expr):
            context.last_call = node.body[-1].value
        context.run(node.body)

    with context.calling(frame):
        if last:
            body()
            return None
        frame.returns = junction = Junction(frame.variables, ())
        result = flow.block(context, junction, body)
    if frame.has_closures and len(junction.edges) > 1:
        gone = Unusable(
            f"this closure uses a variable of {frame.name}(), which has several `return` statements",
            "Return once.",
        )
        frame.variables.update(dict.fromkeys(assigned_names(node), gone))
    return result


def _inline(
    context: Interpreter,
    function: Host | Closure,
    arguments: tuple[PyValue, ...],
    keywords: dict[str, PyValue],
) -> PyValue:
    last, context.ending = context.ending, False
    frame, node = open_frame(context, function)
    _bind(context, function, frame, node.args, arguments, keywords)
    identity = function.object if isinstance(function, Host) else function
    if not frame.in_library and any(identity is active for active in context.active):
        raise Refusal(f"{frame.name}() calls itself, and a kernel cannot recurse", "Write a loop.")
    if len(context.active) >= limits.CALL_DEPTH:
        raise Refusal(
            f"calls are nested more than {limits.CALL_DEPTH} deep", "Use fewer layers of helpers, or a loop."
        )
    context.active.append(identity)
    try:
        compile_body = functools.partial(run_function, context, frame, node, last)
        if isinstance(function, Closure) or last:
            return compile_body()
        return context.outliner.call(function, frame, compile_body)
    finally:
        context.active.pop()
