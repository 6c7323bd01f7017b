"""Fits the projections and the fused score."""
