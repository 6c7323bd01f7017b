"""Thresholds and their guarantees, from any monitor's scores."""
