"""Test your own tabular models and embedding access traces for privacy leaks."""

import os

# onnxruntime reads this once, on import, and reports to its maker otherwise.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
