"""Control flow: variables, branches, loops and calls, and the joins where paths meet.

It may import `objects` and `arrays`.
"""
