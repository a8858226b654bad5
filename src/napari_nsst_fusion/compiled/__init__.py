"""What the compiled loops for the CPU are built from."""
