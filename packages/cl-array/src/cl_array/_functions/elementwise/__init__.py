"""Functions that add a step to a pending expression. They import no other folder of `_functions`."""
