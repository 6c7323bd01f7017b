"""The decision rule, as a numba kernel for one crop and in NumPy for a batch."""
