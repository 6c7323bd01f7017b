"""The source of machine code. Only the compiler's process imports it, because it imports numba."""
