"""How work-items cooperate: atomics, group and sub-group operations, vectors and random numbers.

Each public function's body is its meaning under CPython. Its lowering follows it, or is in a module nearby.
"""
