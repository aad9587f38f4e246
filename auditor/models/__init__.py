"""Tabular models as targets: loading them, attacking them and making them safer."""
