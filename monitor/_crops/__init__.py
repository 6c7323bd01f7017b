"""All that is particular to a classifier: its part of the file, its kernel, its verdict and its task."""
