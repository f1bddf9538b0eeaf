"""The built-in back ends. Nothing outside this folder imports OpenCL."""
