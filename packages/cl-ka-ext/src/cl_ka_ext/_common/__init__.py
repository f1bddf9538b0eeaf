"""What `ka` and `ki` share. Imports no other folder, and no OpenCL."""
