"""Errors, the check for forked processes, and HTML tables. Imports no other folder."""
