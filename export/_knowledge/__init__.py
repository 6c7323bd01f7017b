"""Reads, checks and learns knowledge bases."""
