"""Fits and calibrates a detector's monitor."""
