"""Ranges, grids and joined arrays. They may import `elementwise`."""
