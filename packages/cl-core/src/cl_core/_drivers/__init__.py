"""Finding drivers, what each can do and gets wrong, and the build helper. May import `_base`."""
