"""How work-items cooperate: atomics, group and sub-group operations, vectors and random numbers.

Each public function's body is what the simulator runs, and its lowering follows it. This layer may import
`_front` and those below.
"""
