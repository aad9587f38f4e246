"""Watch the operators that a PyTorch model runs, and report those that read its tables."""
