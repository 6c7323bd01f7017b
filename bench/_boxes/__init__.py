"""Evaluates and times a detector's monitor."""
