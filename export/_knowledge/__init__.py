"""Reads and checks knowledge bases."""
