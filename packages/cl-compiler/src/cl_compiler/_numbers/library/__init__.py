"""The longer functions of numbers, written in the kernel language.

They choose with `np.where` where both sides are cheap, since CPU drivers vectorise straight code best.
"""
