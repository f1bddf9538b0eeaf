"""A kernel's parameters, and what their annotations ask for."""

import inspect
import re
import sys
import types
import typing
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias, TypeVar

if sys.version_info >= (3, 14):
    import annotationlib

_T = TypeVar("_T")

ReadOnly: TypeAlias = Annotated[_T, "ReadOnly"]
"""As the annotation of an array, or of a tuple of them: the kernel cannot write to it."""

Const: TypeAlias = Annotated[_T, "Const"]
"""As a parameter's annotation: its value is fixed at compile time, and each new value recompiles."""


@dataclass(frozen=True, slots=True)
class Parameter:
    """A positional parameter of a kernel. `variadic` is true for `*args`."""

    name: str
    constant: bool = False
    read_only: bool = False
    variadic: bool = False


def type_name(value: object) -> str:
    """The full name of a value's type, for a message."""
    return f"{type(value).__module__}.{type(value).__qualname__}".removeprefix("builtins.")


def check_function(function: object) -> types.FunctionType:
    """Refuse whatever is not a plain Python function."""
    if not isinstance(function, types.FunctionType):
        hint = "; its `__wrapped__` is one" if hasattr(function, "__wrapped__") else ""
        raise TypeError(f"a kernel must be a plain Python function, not a {type_name(function)}{hint}")
    if function.__code__.co_flags & inspect.CO_VARKEYWORDS:
        raise TypeError(f"kernel {function.__name__}() cannot take `**` arguments; name each parameter")
    return function


def _signature(function: types.FunctionType) -> inspect.Signature:
    """From Python 3.14 this evaluates the annotations, which may use names that do not exist at run time."""
    if sys.version_info >= (3, 14):
        lenient = annotationlib.Format.FORWARDREF
        return inspect.signature(function, follow_wrapped=False, annotation_format=lenient)
    return inspect.signature(function, follow_wrapped=False)


def _marks(annotation: Any, namespace: dict[str, Any]) -> Sequence[Any]:
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.__forward_arg__
    if isinstance(annotation, str):
        try:
            return _marks(eval(annotation, namespace), namespace)
        except Exception:  # A string annotation may use names that do not exist at run time.
            return re.findall(r"\w+", annotation)
    if typing.get_origin(annotation) is Annotated:
        return [
            mark
            for part in annotation.__metadata__
            for mark in ([part] if type(part) is str else _marks(part, namespace))
        ]
    # cl_compiler's Const is a class, which this module cannot import.
    is_compilers = isinstance(annotation, type) and annotation.__module__.startswith("cl_compiler")
    return [annotation.__name__] if is_compilers else []


def parameters_of(function: types.FunctionType) -> tuple[Parameter, ...]:
    """The parameters that a launch fills."""
    code = function.__code__
    names = list(code.co_varnames[: code.co_argcount])
    if code.co_flags & inspect.CO_VARARGS:
        names.append(code.co_varnames[code.co_argcount + code.co_kwonlyargcount])
    declared = _signature(function).parameters
    marks = [_marks(declared[name].annotation, function.__globals__) for name in names]
    return tuple(
        Parameter(name, "Const" in found, "ReadOnly" in found, place == code.co_argcount)
        for place, (name, found) in enumerate(zip(names, marks, strict=True))
    )


def check_count(function: types.FunctionType, arguments: Sequence[Any]) -> None:
    """Refuse too many or too few arguments."""
    try:
        _signature(function).bind(*arguments)
    except TypeError as mismatch:
        names = ", ".join("*" * one.variadic + one.name for one in parameters_of(function))
        raise TypeError(
            f"{function.__name__}({names}) is given {len(arguments)} arguments: {mismatch}"
        ) from None


def name_arguments(function: types.FunctionType, arguments: Sequence[Any]) -> list[tuple[str, Parameter]]:
    """What the user calls each argument, and the parameter that it goes to."""
    check_count(function, arguments)
    listed = parameters_of(function)
    named = [(one.name, one) for one in listed if not one.variadic][: len(arguments)]
    return named + [
        (f"{listed[-1].name}[{place}]", listed[-1]) for place in range(len(arguments) - len(named))
    ]
