"""What is particular to a deployed model: its keys, its cap on rows, and what its server really gives."""
