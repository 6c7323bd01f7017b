"""Machine code: how it is compiled, kept and loaded, and the memory and linear maps that every kernel shares."""
