"""Reads a model's graph, and finds its class scores and taps."""
