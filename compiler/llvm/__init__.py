"""The layer between kernels and LLVM: vectors with Python's operators, addresses, loops and vector maths."""
