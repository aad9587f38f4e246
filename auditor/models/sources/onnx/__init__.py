"""An ONNX file as a source of answers."""
