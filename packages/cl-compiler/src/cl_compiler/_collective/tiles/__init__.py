"""Matrix products by a work-group, whose items hold a tile of the result in their registers.

All of it is in the kernel language, apart from the primitives in `accesses` and `tensor_cores`.
"""
