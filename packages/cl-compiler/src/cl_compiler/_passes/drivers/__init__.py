"""The passes that work around faults in drivers. docs/drivers.md has a row for each.

A pass here never asks which driver it runs on: its row in `_passes.table` says when it applies.
This folder may import `_ir` and `_analysis`.
"""
