"""Calls: find what a callable means, bind its arguments, and inline it."""

from __future__ import annotations

import ast
import dataclasses
import functools
import inspect
import types
import weakref
from typing import Any

from cl_array._base.language import clc, compiler
from cl_array._jit.front.inputs import package_of
from cl_array._jit.front.library import recipes, table
from cl_array._jit.front.library.random import draws
from cl_array._jit.front.library.random import recipes as random_recipes
from cl_array._jit.front.syntax import exits, objects
from cl_array._jit.front.syntax.liveness import Liveness, assigned
from cl_array._jit.front.syntax.scopes import Closure, Interpreter, Scope
from cl_array._jit.front.tracer import COSTLY
from cl_array._jit.front.values import (
    Instance,
    MaybeBound,
    Method,
    Outside,
    Record,
    Stream,
    Unsupported,
    Value,
    describe,
)

_DEEPEST_CALL = 40
_NOT_PLAIN = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_Node = ast.FunctionDef | ast.Lambda
_Prepared = tuple[list[ast.stmt], Liveness, list[str]]
_bodies: weakref.WeakKeyDictionary[_Node, _Prepared] = weakref.WeakKeyDictionary()


def definition(function: types.FunctionType) -> Any:
    """The syntax of a function."""
    if function.__code__.co_flags & _NOT_PLAIN:
        raise Unsupported(f"{function.__name__}() is a generator or a coroutine")
    try:
        return compiler.definition(function)
    except clc.CompileError as error:
        raise Unsupported(str(error).partition("\n")[0]) from None


def is_recipe(function: Any) -> bool:
    """Whether a function is one of ours that stands for a library's. Its lines count as its caller's."""
    return any(getattr(function, "__globals__", None) is vars(each) for each in (recipes, random_recipes))


def statements_of(node: _Node) -> list[ast.stmt]:
    """The body of a function or lambda."""
    return (
        [ast.copy_location(ast.Return(node.body), node.body)] if isinstance(node, ast.Lambda) else node.body
    )


def parameters(node: _Node) -> list[str]:
    """The names of all parameters."""
    listed = node.args
    named = [*listed.posonlyargs, *listed.args, *listed.kwonlyargs, listed.vararg, listed.kwarg]
    return [each.arg for each in named if each is not None]


def _bind(node: _Node, arguments: tuple[Value, ...], keywords: dict[str, Value]) -> dict[str, Value]:
    listed = node.args
    positional = [each.arg for each in (*listed.posonlyargs, *listed.args)]
    bound = dict(zip(positional, arguments, strict=False))
    named = {each.arg for each in (*listed.args, *listed.kwonlyargs)} - bound.keys()
    if (
        listed.kwarg
        or not keywords.keys() <= named
        or (len(arguments) > len(positional) and not listed.vararg)
    ):
        raise Unsupported("the arguments do not match the parameters, or go to `**`")
    if listed.vararg:
        bound[listed.vararg.arg] = arguments[len(positional) :]
    return bound | keywords


def _default(t: Interpreter, function: Outside, node: _Node, name: str) -> Value:
    inputs = t.inputs
    positional = [each.arg for each in (*node.args.posonlyargs, *node.args.args)]
    defaults = inputs.attribute(function, "__defaults__" if name in positional else "__kwdefaults__")
    try:
        found = inputs.item(
            defaults, positional.index(name) - len(positional) if name in positional else name, name
        )
    except (LookupError, TypeError):
        raise Unsupported(f"it raises TypeError: the argument `{name}` is missing") from None
    return inputs.take(found)


def _inline(
    t: Interpreter, function: Outside | Closure, arguments: tuple[Value, ...], keywords: Any
) -> Value:
    if isinstance(function, Closure):
        node, source, owner, parent = (
            function.node,
            function.scope.source,
            function.scope.function,
            function.scope,
        )
    else:
        t.inputs.exactly(t.inputs.attribute(function, "__code__"))
        source, owner, parent = definition(function.object), function, None
        node = source.node
    name = getattr(node, "name", "<lambda>")
    if node in t.active or len(t.active) > _DEEPEST_CALL:
        raise Unsupported(f"{name}() is recursive, or is over {_DEEPEST_CALL} calls deep")
    if node not in _bodies:
        body = statements_of(node)
        body = exits.flatten([*body, ast.copy_location(ast.Return(None), body[-1])])
        _bodies[node] = body, Liveness(body, frozenset({exits.RESULT})), assigned(body)
    body, liveness, local = _bodies[node]
    t.spend(COSTLY)
    variables = _bind(node, arguments, keywords)
    if isinstance(function, Outside) and any(isinstance(each, Stream) for each in variables.values()):
        raise Unsupported(f"{name}() is given an iterator")
    for missing in [each for each in parameters(node) if each not in variables]:
        if isinstance(function, Outside):
            variables[missing] = _default(t, function, node, missing)
        elif missing in function.defaults:
            variables[missing] = function.defaults[missing]
        else:
            raise Unsupported(f"it raises TypeError: the argument `{missing}` is missing")
    outer = t.scope, t.origin
    names = frozenset([*variables, *local])
    t.scope = scope = Scope(name, source, owner, names, liveness, t.origin, parent, variables)
    t.active.append(node)
    try:
        t.run(body)
    finally:
        t.active.pop()
        t.scope, t.origin = outer
    result = scope.variables.get(exits.RESULT)
    return result.value if isinstance(result, MaybeBound) else result


def _construct(t: Interpreter, cls: Any, arguments: tuple[Value, ...], keywords: dict[str, Value]) -> Value:
    is_record = issubclass(cls, tuple) and hasattr(cls, "_fields")
    maker = inspect.getattr_static(cls, "__new__" if is_record else "__init__")
    is_generated = (
        getattr(getattr(getattr(maker, "__func__", maker), "__code__", None), "co_filename", "") == "<string>"
    )
    if not is_generated or hasattr(cls, "__post_init__") or not (is_record or dataclasses.is_dataclass(cls)):
        raise Unsupported(f"it makes a {cls.__name__}")
    signature = compiler.signature_of(cls)
    try:
        given = signature.bind(*arguments, **keywords).arguments
    except TypeError as error:
        raise Unsupported(f"it raises TypeError: {error}") from None
    fields = {}
    for name in cls._fields if is_record else [field.name for field in dataclasses.fields(cls)]:
        if name not in signature.parameters or (name not in given and not hasattr(cls, name)):
            raise Unsupported(f"the field `{name}` of {cls.__name__} is computed")
        default = signature.parameters[name].default
        fields[name] = (
            given[name]
            if name in given
            else t.inputs.take(t.inputs.reach(t.inputs.constant(default), default, name))
        )
    if not is_record:
        return Instance(cls, fields)
    record = Record(fields.values())
    record.owner = cls
    return record


def _call_outside(t: Interpreter, function: Outside, arguments: tuple[Value, ...], keywords: Any) -> Value:
    inputs, found = t.inputs, function.object

    def part(name: str) -> Value:
        return inputs.take(inputs.attribute(function, name))

    if isinstance(found, types.FunctionType):
        return _inline(t, function, arguments, keywords)
    if draws.is_generator(getattr(found, "__self__", None)):
        return call(t, draws.method(t, part("__self__"), part("__name__")), arguments, keywords)
    if isinstance(found, types.MethodType):
        return call(t, part("__func__"), (part("__self__"), *arguments), keywords)
    if isinstance(found, functools.partial):
        fixed = inputs.attribute(function, "keywords")
        inputs.expect(f"len({fixed.path}) == {len(found.keywords)}")
        named = {name: inputs.take(inputs.item(fixed, name)) for name in found.keywords}
        return call(t, part("func"), (*part("args"), *arguments), named | keywords)
    if hasattr(type(found), "py_func") or (package_of(found) == "numba" and hasattr(found, "py_func")):
        return call(t, part("py_func"), arguments, keywords)
    if package_of(found) == "cl_array" and hasattr(found, "explain"):
        return call(t, part("__wrapped__"), arguments, keywords)
    if not isinstance(inspect.getattr_static(type(found), "__call__", None), types.FunctionType):
        raise Unsupported(f"it calls {describe(function)}", library=table.is_library(found))
    return call(t, objects.attribute(t, function, "__call__"), arguments, keywords)


def call(t: Interpreter, function: Value, arguments: tuple[Value, ...], keywords: dict[str, Value]) -> Value:
    """Trace a call of any value."""
    if isinstance(function, Method):
        if function.native:
            return table.invoke(t, function.function, (function.owner, *arguments), keywords)
        return call(t, function.function, (function.owner, *arguments), keywords)
    if isinstance(function, Closure):
        return _inline(t, function, arguments, keywords)
    if is_recipe(function):
        function = t.inputs.reach(t.inputs.constant(function), function, function.__name__)
    if isinstance(function, Outside):
        return _call_outside(t, function, arguments, keywords)
    if isinstance(function, Instance):
        return call(t, objects.attribute(t, function, "__call__"), arguments, keywords)
    if isinstance(function, type) and package_of(function) not in ("builtins", "itertools", *table.LIBRARIES):
        return _construct(t, function, arguments, keywords)
    return table.call(t, function, arguments, keywords)
