"""One rule for each kind of expression and statement.

It may import `control`, `objects` and `arrays`.
"""
