"""Lower an Index: write the wrapping of negative indices and the bounds check, unless proofs remove them."""

from __future__ import annotations

from cl_compiler._analysis import polynomials
from cl_compiler._analysis.facts import DATA, GROUP
from cl_compiler._analysis.polynomials import Polynomial, subtract
from cl_compiler._analysis.ranges import Ranges
from cl_compiler._ir import nodes
from cl_compiler._ir.builder import FALSE, TRUE, integer
from cl_compiler._ir.operations import Op
from cl_compiler._ir.types import Constant, Operand, Type, Variable
from cl_compiler._passes.checks.zones import Zone, Zones, is_plausible
from cl_compiler._passes.simplify.tracking import RangeTracker


def lower_index(
    zones: Zones, index: Operand, extent: Operand, report: nodes.Report | None, branch_free: bool
) -> Operand | None:
    """The wrapped index, or None if the check always fails."""
    code, ranges = zones.code, zones.code.ranges
    place, size = ranges.form(index), ranges.exact(extent)
    room = subtract(size, place, -1)
    if polynomials.leading(place) < GROUP:  # Wrapping a uniform index is cheap, so allow either sign.
        non_negative: list[Polynomial] | None = [] if ranges.is_certain(place) else None
    else:
        non_negative = ranges.attempt(place)
    below = ranges.attempt(room)
    if non_negative is not None and below is not None:
        ranges.adopt(non_negative + below)
        return index

    fits = ranges.fits(place, Type.I64)
    wraps = not (fits and ranges.adopt(non_negative))
    reach = None if below is None else ranges.attempt(polynomials.add(place, size))
    inside = None if below is None or reach is None else below + reach
    checked = report is not None and not ranges.adopt(inside)
    if checked and below is None:
        _record_unmet(ranges, room)
    zone = None
    if (checked or (wraps and polynomials.leading(place) >= GROUP)) and not isinstance(index, Constant):
        zone = zones.find(*([place] if wraps else []), *([room] if checked or not fits else []))

    result = index
    from_data = zone is None and polynomials.leading(place) >= DATA
    if wraps and checked and from_data and not branch_free:
        result = _wrap_rarely(zones, index, extent, report)
    else:
        if wraps:
            negative = zones.less(index, integer(0), zone, False)
            addend = code.compute(Op.SELECT, negative, extent, integer(0))
            result = code.compute(Op.ADD, index, addend, exact=True)
        if checked and not _check(code, _inside(zones, result, extent, zone), report):
            return None
    if checked and fits:
        ranges.learn(room)
        ranges.learn(polynomials.add(place, size))
    return result


def _inside(zones: Zones, index: Operand, extent: Operand, zone: Zone | None = None) -> Operand:
    """Whether `0 <= index < extent`, in one comparison."""
    left, right = (zones.code.compute(Op.CONVERT, operand, type=Type.U64) for operand in (index, extent))
    return zones.less(left, right, zone, True)


def _check(code: RangeTracker, condition: Operand, report: nodes.Report | None) -> bool:
    if condition != TRUE:
        code.emit(nodes.Require(code.position, condition, code.report(report)))
    return condition != FALSE


def _wrap_rarely(zones: Zones, index: Operand, extent: Operand, report: nodes.Report | None) -> Operand:
    """Wrap and check an index from memory. It is seldom negative, so the usual path is one comparison."""
    code = zones.code
    variable, mark = Variable(Type.I64, "index"), code.mark()
    code.assign(variable, index)
    with code.when(code.compute(Op.NOT, _inside(zones, index, extent))):
        wrapped = code.compute(Op.ADD, index, extent)
        if _check(code, _inside(zones, wrapped, extent), report):
            code.assign(variable, wrapped)
    code.undo(mark)
    return code.read(variable)


def _record_unmet(ranges: Ranges, goal: Polynomial) -> None:
    """Record a precondition that would prove a goal, and that this launch does not meet."""
    value = ranges.preconditions.evaluate
    proof = ranges.search(goal, GROUP, lambda rest: is_plausible(rest) and value(rest) is not None)
    ranges.preconditions.unmet += (rest for rest in proof or () if (value(rest) or 0) < 0)
