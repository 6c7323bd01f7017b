"""The runtime monitor."""
