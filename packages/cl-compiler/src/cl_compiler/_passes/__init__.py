"""The passes, which take the front end's IR to the IR that the writers accept. `table` lists them in order.

This folder may import `_ir`, `_analysis` and cl_core.
"""
