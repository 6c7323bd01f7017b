"""Fits, calibrates and adapts a classifier's monitor."""
