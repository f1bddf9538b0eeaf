"""Scans, compaction, radix sort, search and random bits. They may import `reductions` and below."""
