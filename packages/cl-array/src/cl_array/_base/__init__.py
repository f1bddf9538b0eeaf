"""Dtypes, strides, memory order, tuning, and the optional compiler.

This layer imports nothing else of cl_array.
"""
