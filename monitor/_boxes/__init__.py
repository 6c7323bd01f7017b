"""All that is particular to a detector: its part of the file, its decoding, its kernel, its verdict and its task."""
