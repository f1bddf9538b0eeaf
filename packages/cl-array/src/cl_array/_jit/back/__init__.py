"""The back end: it plans how a region runs at given sizes, and writes its host program and its kernels.

It imports `ir` and `passes`. What it writes is Python syntax: the kernel language is Python too, so one
writer serves both, and numbers mean the same in each.
"""
