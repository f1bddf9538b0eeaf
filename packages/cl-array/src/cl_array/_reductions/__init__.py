"""Reductions over any axes, which read fused expressions and do not wait."""
