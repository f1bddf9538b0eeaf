"""Queues, events, allocations and the one path of every command. May import `_devices` and below."""
