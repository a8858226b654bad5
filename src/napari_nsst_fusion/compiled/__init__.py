"""What the code that is compiled for the CPU is built from."""
