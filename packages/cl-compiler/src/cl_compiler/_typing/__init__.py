"""What every part of the front end shares: values, the kernel being written, and the table of meanings.

It may import only `_errors` and `_ir`.
"""
