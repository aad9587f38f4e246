"""Running an ONNX graph or a function on raw rows, and reading what it returns."""
