"""The function that CPython runs in place of the user's: it hands runs of statements to compiled regions.

It imports all the other folders of `jit`.
"""
