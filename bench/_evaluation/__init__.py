"""Measures how well a monitor catches wrong predictions."""
