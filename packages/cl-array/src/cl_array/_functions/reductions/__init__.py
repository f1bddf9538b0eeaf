"""Reductions over any axes. They may import `construction` and `elementwise`."""
