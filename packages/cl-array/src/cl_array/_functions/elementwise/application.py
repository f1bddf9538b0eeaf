"""Building the node for an element-wise operation, by NumPy's rules for promotion and broadcasting."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import cl_core as cl
from cl_array._array.arguments import common_device, two_devices
from cl_array._array.assignment import assign, assign_node, checked_output
from cl_array._array.clarray import CLArray
from cl_array._array.creation import asarray
from cl_array._array.pending import pending_array
from cl_array._array.recording import CONSTANT_EXPONENTS
from cl_array._array.views import broadcast_shapes
from cl_array._base.dtypes import (
    BOOL,
    NUMBER_DTYPES,
    DType,
    check_computable,
    checked_dtype,
    fitted,
    lacks_double,
)
from cl_array._base.errstate import DEFAULT, is_acting, settings
from cl_array._base.exact import NUMBERS
from cl_array._base.language import require_compiler
from cl_array._base.layout import broadcast
from cl_array._base.tuning import FUNCTION_COST
from cl_array._lazy import forms, schedule
from cl_array._lazy.forms import Form
from cl_array._lazy.graph import Node, nobody
from cl_array._lazy.overwrite import overwrite
from cl_array._lazy.tracing import pending_strides
from cl_array._planning.expression import Operation

OperandType = DType | type
"""An operand's dtype, or the class of a Python number, which is weakly typed as in NumPy 2."""

_WEAK = (int, float, complex)

_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)

_CHEAP = (
    "add subtract multiply negative positive absolute fabs conjugate square sign signbit copysign maximum "
    "minimum fmax fmin floor ceil trunc rint equal not_equal less less_equal greater greater_equal isnan "
    "isinf isfinite logical_and logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor invert "
    "left_shift right_shift deg2rad rad2deg degrees radians"
)

_COSTS = {**dict.fromkeys(_CHEAP.split(), 0.25), "divide": 1.5, "reciprocal": 1.5, "sqrt": 1.5}


def classify(operands: Sequence[Any]) -> tuple[list[Any], tuple[OperandType, ...], cl.Device]:
    """The operands as nodes and numbers, their types, and their device. At least one becomes a node."""
    values: list[Any] = []
    kinds: list[OperandType] = []
    device = None
    for operand in operands:
        if isinstance(operand, CLArray):
            operand = operand._operand
            kinds.append(operand.dtype)
            if device is None:
                device = operand.device
            elif operand.device is not device:
                raise two_devices(device, operand.device)
        elif type(operand) in _WEAK:
            kinds.append(type(operand))
        elif isinstance(operand, np.number | np.bool_):
            kinds.append(operand.dtype)
        elif isinstance(operand, bool):
            kinds.append(BOOL)
        else:
            place = common_device(operands)
            return classify([_operand(each, place) for each in operands])
        values.append(operand)
    if device is None:
        typed = [number for number, kind in enumerate(kinds) if not isinstance(kind, type)]
        chosen = typed[0] if typed else 0
        values[chosen] = asarray(values[chosen], fitted(np.asarray(values[chosen]).dtype, cl.device()))
        return classify(values)
    return values, tuple(kinds), device


def _operand(value: Any, device: cl.Device) -> Any:
    if isinstance(value, CLArray | np.number | np.bool_ | bool) or type(value) in _WEAK:
        return value
    if isinstance(value, _WEAK) or (isinstance(value, np.ndarray) and not value.ndim):
        value = np.asarray(value)[()]
        if isinstance(value, np.number | np.bool_):
            return value
    on_device = hasattr(value, "__cl_view__") or hasattr(value, "base_data")
    return asarray(value, device=None if on_device else device)


def combine(operation: Any, values: Sequence[Any], device: cl.Device, form: Form | None = None) -> Node:
    """The node for an operation on nodes and NumPy scalars, in the shape that they broadcast to."""
    shape = None
    for value in values:
        if type(value) is Node:
            if shape is None:
                shape, size = value.shape, value.size
            elif value.shape != shape:
                shape = broadcast(shape, value.shape) or broadcast_shapes(
                    *[each.shape for each in values if type(each) is Node]
                )
                size = math.prod(shape)
    assert shape is not None
    dtype = operation.dtype
    if size * dtype.itemsize > device.max_allocation_size:
        raise MemoryError(
            f"cannot allocate {size * dtype.itemsize:,} bytes for shape {shape} on {device}: "
            f"its limit for one allocation is {device.max_allocation_size:,} bytes"
        )
    return Node(shape, size, device, operation, tuple(values), form)


def casts(kinds: Sequence[OperandType | None], loop: Sequence[DType]) -> tuple[type | None, ...]:
    """The cast that each operand needs in the kernel. Numbers, marked None, are cast on the host."""
    return tuple(
        None if kind is None or kind == to else to.type for kind, to in zip(kinds, loop, strict=True)
    )


def array_kinds(values: Sequence[Any]) -> tuple[DType | None, ...]:
    """The dtype of each node, and None for each number."""
    return tuple([value.dtype if type(value) is Node else None for value in values])


def _output(function: Callable[..., Any], number: int) -> Callable[..., Any]:
    return lambda *values: function(*values)[number]


@functools.cache
def _operation(
    ufunc: np.ufunc, casts: tuple[type | None, ...], loop: tuple[DType, ...], number: int
) -> Operation:
    function = ufunc if ufunc.nout == 1 else _output(ufunc, number)
    cost = _COSTS.get(ufunc.__name__, FUNCTION_COST) * (4 if loop[0].kind == "c" else 1)
    can_fail = ufunc is np.power and loop[1].kind == "i"
    return Operation(function, casts, loop[ufunc.nin + number], cost, is_opaque=can_fail, original=ufunc)


@functools.cache
def _resolve(
    ufunc: np.ufunc,
    kinds: tuple[OperandType, ...],
    arrays: tuple[DType | None, ...],
    device: cl.Device,
    dtype: DType | None,
    casting: Any,
) -> tuple[tuple[Operation, ...], tuple[DType, ...]]:
    """The operation for each output of a ufunc, and the dtypes of the loop that NumPy would choose."""
    require_compiler()
    check_computable(arrays, device)
    options: dict[str, Any] = {"casting": casting}
    if dtype is not None:
        options["signature"] = (None,) * ufunc.nin + (dtype,) * ufunc.nout
    resolved = ufunc.resolve_dtypes((*kinds, *(None,) * ufunc.nout), **options)
    if not all(each in NUMBER_DTYPES for each in resolved):
        raise TypeError(f"{ufunc.__name__} does not take operands of {', '.join(map(str, kinds))}")
    loop = tuple(NUMBER_DTYPES[fitted(each, device)] for each in resolved)
    if ufunc in _COMPARISONS and resolved[0] != loop[0] and loop[0].kind == "f":
        # float32 would round the integers, so they keep their dtypes, and the kernel compares exactly.
        own = [kind if isinstance(kind, np.dtype) and kind.kind in "iu" else loop[0] for kind in kinds]
        loop = (*own, BOOL)
    # float_power computes in double precision, which a device may lack.
    function = np.power if ufunc is np.float_power else ufunc
    needed = casts(arrays, loop[: ufunc.nin])
    return tuple(_operation(function, needed, loop, number) for number in range(ufunc.nout)), loop


@functools.cache
def _constant_power(cast: type | None, dtype: DType, exponent: Any) -> Operation:
    def power(base: Any) -> Any:
        return np.sqrt(base) if exponent == 0.5 else np.power(base, exponent)

    return Operation(power, (cast,), dtype, 0.25 if exponent == 2 else 1.5, original=power)


@functools.cache
def _constant_truth(truth: bool) -> Operation:
    return Operation(lambda _: np.bool_(truth), (None,), BOOL, 0)


def _has_negatives(exponent: Any) -> bool:
    """Whether an exponent is negative anywhere. It waits, so that the error comes from the user's line."""
    if isinstance(exponent, CLArray):
        return exponent.dtype.kind == "i" and bool((exponent < 0).any())
    return bool(exponent < 0) if isinstance(exponent, int | np.integer) else _has_negatives(asarray(exponent))


def build(
    ufunc: np.ufunc, operands: Sequence[Any], dtype: Any = None, casting: Any = "same_kind", output: int = 0
) -> Node:
    """The node for one output of a ufunc. Pass it at once to `pending_array` or `put_result`."""
    values, kinds, device = classify(operands)
    arrays = array_kinds(values)
    if ufunc in _COMPARISONS and None in arrays and lacks_double(device):
        place = arrays.index(None)
        other = values[1 - place]
        if other.dtype.kind in "iu" and isinstance(values[place], float) and math.isfinite(values[place]):
            # float32 would round the number, but an integer next to it compares with integers as it does.
            low, high = math.floor(values[place]), math.ceil(values[place])
            if low != high and ufunc in (np.equal, np.not_equal):
                return combine(_constant_truth(ufunc is np.not_equal), [other], device)
            bound = high if (ufunc in (np.less, np.greater_equal)) == bool(place) else low
            return build(ufunc, (operands[0], bound) if place else (bound, operands[1]), dtype, casting)
    if dtype is not None:
        dtype = checked_dtype(dtype, device)
    operations, loop = _resolve(ufunc, kinds, arrays, device, dtype, casting)
    operation, last = operations[output], values[-1]
    for number, kind in enumerate(arrays):
        if kind is None:
            try:
                values[number] = loop[number].type(values[number])
            except OverflowError:
                if ufunc not in _COMPARISONS or loop[number].kind not in "iu":
                    raise
                # The integer lies outside the dtype, so every element compares with it as 0 would.
                signs: Any = [0 if type(value) is Node else 1 if value > 0 else -1 for value in values]
                truth = ufunc(*signs)
                return combine(_constant_truth(bool(truth)), [values[1 - number]], device)
    if operation.function is np.power:
        base, exponent = values
        if loop[1].kind == "i" and _has_negatives(operands[1]):
            raise ValueError("Integers to negative integer powers are not allowed.")
        if arrays[1] is None and last in CONSTANT_EXPONENTS:
            power = _constant_power(operation.casts[0], operation.dtype, exponent.real.item())
            return combine(power, [base], device)
    return combine(operation, values, device)


@functools.cache
def _usual_loop(
    ufunc: np.ufunc, given: tuple[OperandType, ...], device: cl.Device
) -> tuple[Operation, tuple[DType, ...]]:
    """`_resolve` with no options. An array is given by its dtype, and a number by its class."""
    arrays = tuple(None if isinstance(kind, type) else kind for kind in given)
    kinds = tuple(kind if any(kind is weak for weak in _WEAK) else np.dtype(kind) for kind in given)
    (operation,), loop = _resolve(ufunc, kinds, arrays, device, None, "same_kind")
    return operation, loop


def result_form(entry: tuple[Any, ...]) -> Form | None:
    """The form for a ufunc and its operands' forms, or types if they are numbers. None means `build`.

    A Python number that is one of `CONSTANT_EXPONENTS` needs `power_form` instead.
    """
    ufunc, *operands = entry
    devices = {each.device for each in operands if type(each) is Form}
    if len(devices) != 1 or ufunc is np.float_power:
        return None
    device = devices.pop()
    operation, loop = _usual_loop(ufunc, tuple([x.dtype if type(x) is Form else x for x in operands]), device)
    # `build` must inspect an exponent that may be negative or constant, and a float among integers.
    if ufunc is np.power and (loop[1].kind not in "fc" or operands[1] in NUMBERS - {int, float}):
        return None
    if ufunc in _COMPARISONS and loop[0].kind != loop[1].kind:
        return None
    key = [each if type(each) is Form else loop[place].type for place, each in enumerate(operands)]
    return forms.remember(entry, forms.form_of((operation, *key), device))  # type: ignore[no-any-return]


def power_form(base: Form, exponent: float) -> Form | None:
    """`result_form` for one of the constant powers."""
    if base.dtype.kind not in "fc":
        return None
    _usual_loop(np.power, (base.dtype, float), base.device)
    form = forms.form_of((_constant_power(None, base.dtype, float(exponent)), base), base.device)
    return forms.remember((np.power, base, exponent), form)  # type: ignore[no-any-return]


def build_unary(ufunc: np.ufunc, array: CLArray) -> Node:
    """The fast path of `build` for one input and one output."""
    node = array._made or array._operand
    form = forms.known.get(entry := (ufunc, node.form)) or result_form(entry)
    if form is None or node.size > form.largest:
        return build(ufunc, (array,))
    return Node(node.shape, node.size, node.device, form.operation, (node,), form)


def _node_or_number(array: CLArray) -> Any:
    """For an array with no node. A scalar that the host has becomes a kernel's argument."""
    return array._host if array._is_scalar and type(array._host) in NUMBERS else array._operand


def build_binary(ufunc: np.ufunc, first: Any, second: Any) -> Node:
    """The fast path of `build` for two inputs and one output. Unusual operands go to `build`."""
    left, right, form = first, second, None
    entry: tuple[Any, ...]
    if type(first) is CLArray:
        left = first._made or _node_or_number(first)
        if type(second) is CLArray and second._device is not first._device:
            return build(ufunc, (first, second))
    if type(second) is CLArray:
        right = second._made or _node_or_number(second)
    try:
        if type(node := left) is Node:
            if type(right) is Node:
                form = forms.known.get(entry := (ufunc, node.form, right.form)) or result_form(entry)
                operands: tuple[Any, ...] = (node, right)
                if right.shape != node.shape and right.shape and form is not None:
                    return combine(form.operation, operands, node.device, form)
            elif ufunc is np.power:
                if type(second) in (int, float) and second in CONSTANT_EXPONENTS:
                    form = forms.known.get((ufunc, node.form, second)) or power_form(node.form, second)
                    operands = (node,)
            elif type(right) in NUMBERS and (
                form := forms.known.get(entry := (ufunc, node.form, type(right))) or result_form(entry)
            ):
                operands = (node, form.number(right))
        elif (
            type(node := right) is Node
            and type(left) in NUMBERS
            and (form := forms.known.get(entry := (ufunc, type(left), node.form)) or result_form(entry))
        ):
            operands = (form.number(left), node)
    except OverflowError:
        form = None
    if form is None or node.size > form.largest:
        return build(ufunc, (first, second))
    return Node(node.shape, node.size, node.device, form.operation, operands, form)


def product_node(first: Node, second: Node) -> Node:
    """The product of two nodes that broadcast. Compute it at once, because its operands are not watched."""
    form: Any = forms.known.get(entry := (np.multiply, first.form, second.form)) or result_form(entry)
    return combine(form.operation, (first, second), first.device, form)


def pending_unary(ufunc: np.ufunc, array: CLArray) -> CLArray:
    """The pending result of a ufunc of one array."""
    return pending_array(build_unary(ufunc, array))


def pending_binary(ufunc: np.ufunc, first: Any, second: Any) -> CLArray:
    """The pending result of a ufunc of two operands."""
    return pending_array(build_binary(ufunc, first, second))


def update(ufunc: np.ufunc, target: CLArray, other: Any) -> None:
    """An in-place operator, by a kernel."""
    old = target._made or target._node  # A view of a pending array must be read from its memory.
    view, given = old.view, other._made if type(other) is CLArray else None
    if (
        given is not None
        and given.shape == old.shape
        and (form := forms.known.get((ufunc, old.form, given.form)))
    ):
        node = Node(old.shape, old.size, old.device, form.operation, (old, given), form)
    else:
        node = build_binary(ufunc, target, other)
    is_plain = view is not None and view.writable and old.size and (settings() is DEFAULT or not is_acting())
    if is_plain and node.dtype is old.dtype and node.shape == old.shape:
        overwrite(old, node)
    else:
        put_result(target, node)


def _is_alike(old: Node, new: Node) -> bool:
    if (old.shape, old.dtype, old.device) != (new.shape, new.dtype, new.device):
        return False
    return pending_strides(old) == pending_strides(new)


def put_result(out: Any, node: Node, casting: Any = "same_kind") -> CLArray:
    """Write a node that `build` gave into the array of an `out` argument."""
    target = checked_output(out, node.shape, node.dtype, casting)
    if is_acting():
        assign(target, pending_array(node))
        return target
    with schedule.lock:
        old = target._node
        if old.view is None and _is_alike(old, node):
            # A pending array has no memory that others could see, so just replace its node.
            node.owner = weakref.ref(target)
            schedule.postpone(node)
            old.owner, target._made = nobody, node
        else:
            assign_node(target, node)
    return target
