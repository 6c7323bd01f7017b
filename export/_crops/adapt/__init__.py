"""Refits a monitor from the labelled crops of a new place."""
