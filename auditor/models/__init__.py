"""Tabular ONNX models as targets."""
