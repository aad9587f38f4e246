"""Mitigations for models."""
