"""Other forms of a loop with the same meaning, which suit a device or a size better."""
