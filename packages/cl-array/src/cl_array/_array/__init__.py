"""CLArray, and making, viewing, assigning, transferring, printing and pickling one.

It imports `_lazy` and the layers below that. What lies above is reached only through `upcalls`.
"""
