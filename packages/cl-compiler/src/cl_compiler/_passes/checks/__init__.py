"""Remove the checks that can be proven, and lower the others to code that reports a failure.

This folder may import `_ir`, `_analysis`, `_passes.tuning`, `_passes.simplify` and cl_core.
"""
