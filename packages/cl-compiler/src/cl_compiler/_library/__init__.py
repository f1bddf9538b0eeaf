"""What built-ins, NumPy's array functions and the work-item intrinsics mean in a kernel.

It may import `_front` and the layers below.
"""
