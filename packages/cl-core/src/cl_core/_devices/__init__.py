"""Devices, their memory pools, and which one is current. May import `_drivers` and `_base`."""
