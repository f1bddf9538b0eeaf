"""The parts of the jit benchmark: its peers, their ports of the programs, measuring and reporting."""
