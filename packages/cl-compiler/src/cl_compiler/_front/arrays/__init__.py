"""Arrays in a kernel: indexing, loads and stores, and small arrays in private memory.

It may import nothing else from `_front`.
"""
