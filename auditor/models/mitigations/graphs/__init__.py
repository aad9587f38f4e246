"""Rewriting ONNX graphs: a new predictor behind the old inputs and outputs, and limits on the outputs."""
