"""What every numba kernel is built from: compiling, the cache, memory and linear maps."""
