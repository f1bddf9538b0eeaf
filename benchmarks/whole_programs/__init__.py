"""Whole NumPy programs in the styles that scientists write, a module for each family. Needs only NumPy.

    for program in PROGRAMS:
        arguments = program.make("tiny")
        result = xp.jit(program.function)(*arguments)
        program.check(result, arguments, program.expected("tiny"))

The programs are a compiler's input, so they stay as their users would write them: do not reshape one to
suit a compiler. Sizes are "tiny" for tests, "small" (NumPy takes 2 to 20 ms) and "large" (0.2 to 1 s).
"""

from . import (
    binning,
    bits,
    blas_chains,
    convolutions,
    factorisations,
    fluids,
    masked,
    particles,
    recurrences,
    small_products,
    sparse,
    stencils,
    sweeps,
)
from .program import SIZES, Outcome, Program

__all__ = ["BY_NAME", "PROGRAMS", "SIZES", "Outcome", "Program"]

_FAMILIES = (
    factorisations, recurrences, stencils, sweeps, fluids, sparse, particles, masked, binning, convolutions,
    small_products, bits, blas_chains,
)  # fmt: skip
PROGRAMS = [program for family in _FAMILIES for program in family.PROGRAMS]
BY_NAME = {program.name: program for program in PROGRAMS}
