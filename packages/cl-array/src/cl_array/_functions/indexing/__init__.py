"""Indexing by integer and boolean arrays. It may import `primitives` and below."""
