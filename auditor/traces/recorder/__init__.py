"""Record the embedding lookups of a PyTorch or ONNX model as a trace that is ready to audit."""
