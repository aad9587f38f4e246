"""Embedding access traces as targets."""
