"""Sets, statistics and sampled functions. They may import `sorting`, `linalg` and below."""
