"""The objects that users call, and their compiled variants.

It may import every other private layer.
"""
