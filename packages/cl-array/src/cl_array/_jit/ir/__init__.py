"""The loop-level IR: scalar expressions, array accesses by axis, and structured control flow.

It imports nothing else of `jit`.
"""
