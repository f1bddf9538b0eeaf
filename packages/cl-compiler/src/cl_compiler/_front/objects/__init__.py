"""Python's operations on values of any type: attributes, subscripts, operators, iteration and text.

It may import `arrays`. It never sees syntax.
"""
