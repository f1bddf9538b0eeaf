"""Polynomials with integer coefficients. Their unknowns are numbered, and called atoms.

A polynomial maps each monomial, a tuple of atoms in descending order, to a nonzero coefficient. So `max` of a
polynomial is a monomial with its highest atom. Polynomials are never modified.
"""

from __future__ import annotations

from typing import TypeAlias

Polynomial: TypeAlias = dict[tuple[int, ...], int]

ONE: Polynomial = {(): 1}


def constant(number: int) -> Polynomial:
    return {(): number} if number else {}


def is_constant(polynomial: Polynomial) -> bool:
    return not any(polynomial)


def leading(polynomial: Polynomial) -> int:
    """The highest atom, or 0 if there is none."""
    monomial = max(polynomial, default=())
    return monomial[0] if monomial else 0


def add(left: Polynomial, right: Polynomial, factor: int = 1, number: int = 0) -> Polynomial:
    """`left + factor * right + number`."""
    total = left.copy()
    for monomial, coefficient in right.items():
        if coefficient := total.get(monomial, 0) + factor * coefficient:
            total[monomial] = coefficient
        else:
            total.pop(monomial, None)
    if number:
        if number := total.get((), 0) + number:
            total[()] = number
        else:
            del total[()]
    return total


def subtract(left: Polynomial, right: Polynomial, number: int = 0) -> Polynomial:
    """`left - right + number`."""
    return add(left, right, -1, number)


def shift(polynomial: Polynomial, number: int) -> Polynomial:
    """`polynomial + number`."""
    return add(polynomial, {}, 1, number)


def multiply(left: Polynomial, right: Polynomial) -> Polynomial:
    total: Polynomial = {}
    for one, first in left.items():
        for other, second in right.items():
            monomial = tuple(sorted(one + other, reverse=True)) if one and other else one or other
            if coefficient := total.get(monomial, 0) + first * second:
                total[monomial] = coefficient
            else:
                del total[monomial]
    return total


def between(polynomial: Polynomial, low: int, high: int) -> tuple[Polynomial, Polynomial]:
    """Two goals that are both `>= 0` exactly if `low <= polynomial <= high`."""
    return shift(polynomial, -low), subtract(constant(high), polynomial)


def split(polynomial: Polynomial, atom: int) -> tuple[Polynomial, Polynomial]:
    """The factor and the rest in `factor * atom + rest`, for the highest atom."""
    factor: Polynomial = {}
    rest: Polynomial = {}
    for monomial, coefficient in polynomial.items():
        if monomial and monomial[0] == atom:
            factor[monomial[1:]] = coefficient
        else:
            rest[monomial] = coefficient
    return factor, rest


def atoms(polynomial: Polynomial) -> list[int]:
    """Each atom once, lowest first."""
    return sorted({atom for monomial in polynomial for atom in monomial})


def sides(polynomial: Polynomial) -> tuple[Polynomial, Polynomial]:
    """`polynomial >= 0` as `smaller <= larger`, with no negative coefficient."""
    smaller = {monomial: -coefficient for monomial, coefficient in polynomial.items() if coefficient < 0}
    return smaller, {monomial: coefficient for monomial, coefficient in polynomial.items() if coefficient > 0}


def strongest(goals: list[Polynomial]) -> list[Polynomial]:
    """Of the goals `>= 0` that differ only in their constant term, the one that implies the others."""
    kept: dict[frozenset[tuple[tuple[int, ...], int]], Polynomial] = {}
    for goal in goals:
        key = frozenset(term for term in goal.items() if term[0])
        if key not in kept or goal.get((), 0) < kept[key].get((), 0):
            kept[key] = goal
    return list(kept.values())
