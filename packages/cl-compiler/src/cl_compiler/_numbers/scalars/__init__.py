"""The types of numbers, and conversions between them.

It may import nothing else from `_numbers`.
"""
