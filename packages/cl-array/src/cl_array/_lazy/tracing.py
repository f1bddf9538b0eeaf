"""Reading the graph for a launch: an expression's outline, which keys its plan, and its operands.

Every launch runs this, so whatever can be derived from the outline belongs in the cached plan instead.
"""

from __future__ import annotations

from collections.abc import Sequence

from cl_array._base.layout import Ints, dense_strides
from cl_array._lazy import forms
from cl_array._lazy.graph import Node
from cl_array._lazy.tracers import Trace, tracer_for
from cl_array._planning.results import result_strides

_MOST_TRACERS = 8


def trace(root: Node, size: int = 0, packs: bool = True) -> Trace:
    """The trace of a node, for a kernel that computes `size` elements.

    Unless `packs` is false, which spoils the operands, selections are packed.
    """
    for tracer in root.form.tracers:
        if (traced := tracer(size, packs, root)) is not None:
            return traced  # type: ignore[no-any-return]
    return _trace_anew(root.form, (root,), size, packs)


def trace_all(roots: Sequence[Node], size: int = 0, packs: bool = True) -> Trace:
    """`trace` for the results of one kernel."""
    first = roots[0]
    if len(roots) == 1:
        return trace(first, size, packs)
    key = tuple([root.form for root in roots])
    form = forms.known.get(key) or forms.remember(key, forms.Form(first.dtype, first.device))
    for tracer in form.tracers:
        if (traced := tracer(size, packs, *roots)) is not None:
            return traced  # type: ignore[no-any-return]
    return _trace_anew(form, roots, size, packs)


def _trace_anew(form: forms.Form, roots: Sequence[Node], size: int, packs: bool) -> Trace:
    tracer = tracer_for(roots)
    form.tracers = (tracer, *form.tracers[: _MOST_TRACERS - 1])
    traced = tracer(size, packs, *roots)
    assert traced is not None
    return traced


def pending_strides(node: Node) -> Ints:
    """The strides that a pending node will have once it is materialised: those of NumPy's result."""
    if node.indexing is not None:
        return node.strides
    if node.form.is_in_c_order or len(node.shape) < 2:
        return dense_strides(node.shape, node.dtype.itemsize)
    return result_strides(trace(node, packs=False)[0], node.shape)[0]
