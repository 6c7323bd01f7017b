"""The demo, and the signs that are drawn for it."""
