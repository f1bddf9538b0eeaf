"""Solve many small ODE problems at once, one for each work-item, on any ki back end."""

from ._methods import RK4, DormandPrince
from ._solve import Problem, Solution, solve

__all__ = ["RK4", "DormandPrince", "Problem", "Solution", "solve"]
