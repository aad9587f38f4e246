"""Checks that the model is fed as it was trained."""
