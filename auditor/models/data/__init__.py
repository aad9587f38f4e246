"""A model target's data: published statistics, real rows, labels and their encoding."""
