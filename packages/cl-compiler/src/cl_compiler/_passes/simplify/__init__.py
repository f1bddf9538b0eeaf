"""General clean-up, and the rewriters that other passes extend.

This folder may import `_ir` and `_analysis`.
"""
