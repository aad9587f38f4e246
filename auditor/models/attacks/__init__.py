"""Attacks on models."""
