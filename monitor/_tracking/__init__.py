"""What is remembered from frame to frame: tracks and health."""
