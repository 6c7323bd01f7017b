"""From the caller's pixels to the model's input."""
