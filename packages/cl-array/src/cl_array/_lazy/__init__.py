"""The graph of pending expressions, and when they are materialised. docs/architecture.md describes it.

It imports `_planning` and `_base`, and knows an array only as the owner of a node.
"""
