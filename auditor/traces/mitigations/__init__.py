"""Mitigations for traces."""
