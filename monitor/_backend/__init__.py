"""Runs an ONNX or TFLite model, with its taps as further outputs."""
