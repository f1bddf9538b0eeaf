"""The longer functions of numbers, written in the kernel language. They may import `scalars`.

They choose with `np.where` where both sides are cheap, since CPU drivers vectorise straight code best.
"""
