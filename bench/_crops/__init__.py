"""Evaluates and times a classifier's monitor."""
