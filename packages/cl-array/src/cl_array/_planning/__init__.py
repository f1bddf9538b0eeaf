"""From an expression and the shapes and strides of its operands to a kernel and its launch size.

Nothing here sees an array or holds state other than caches of its results. It imports only `_base`.
"""
