"""Check and enqueue a launch of compiled code, and decode what it reports.

It may import `_analysis`, `_collective`, `_front` and the layers below.
"""
