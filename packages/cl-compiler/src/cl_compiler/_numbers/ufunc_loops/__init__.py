"""The IR for each ufunc and kind of dtype. NumPy calls each such implementation a loop.

It may import `library` and `scalars`.
"""
