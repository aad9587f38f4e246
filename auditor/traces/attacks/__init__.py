"""Attacks on traces."""
