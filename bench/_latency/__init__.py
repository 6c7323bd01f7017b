"""The latency benchmark. It needs only the plain install."""
