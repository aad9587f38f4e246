"""The shapes of the protected layers' work. Plans time them too, so this module loads no torch."""

BLOCK_ROWS = 8192
"""Rows that a scan multiplies at once. With 32 queries, their multi-hot block (1 MB) stays in the cache."""
DHE_HASHES = 1024
"""The length of Deep Hash Embedding's encoding, as in its paper (Kang et al., arXiv:2010.10784)."""
DHE_PRIME = 2**31 - 1
"""The modulus of its hashes."""
DHE_HIDDEN = (512, 256)
"""The widths of its decoder's hidden layers. Fewer and narrower than the paper's, for latency."""


def digit_base(rows: int) -> int:
    """Return the base in which a scan splits ids in two digits: a power of two near the root of a block."""
    return 1 << ((min(rows, BLOCK_ROWS) - 1).bit_length() + 1) // 2
