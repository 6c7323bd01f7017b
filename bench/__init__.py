"""Benchmarks, evaluation and the demo. Their interface is the command line; every module is private."""
