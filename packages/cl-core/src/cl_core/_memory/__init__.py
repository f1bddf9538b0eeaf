"""Views, transfers, host access and `Buffer`. May import `_programs` (for strided copies) and below."""
