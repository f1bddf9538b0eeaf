"""`jit`: whole functions, compiled region by region.

Each folder imports only from those before it: `ir`, `front`, `passes`, `back`, `host`. The module `markers`
comes before them all, and `decorator` after.
"""
