"""The writers, which turn verified, lowered IR into code for a driver.

This folder may import `_ir` and cl_core. The two writers do not import each other.
"""
