"""Portable kernel interfaces with pluggable back ends."""

__version__ = "0.1.0"
