"""The built-in back ends. They may import `ka`, `ki` and `_common`, and are the only users of OpenCL."""
