"""Writes the safety log."""
