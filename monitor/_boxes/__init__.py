"""What runs for each frame of a detector: decoding its outputs, and judging each box from the feature maps."""
