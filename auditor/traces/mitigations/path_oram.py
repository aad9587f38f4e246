"""The dimensions of a Path ORAM, from which plans work out its cost. The package holds no ORAM.

Stefanov et al., "Path ORAM: An Extremely Simple Oblivious RAM Protocol", arXiv:1202.5150.
"""

BUCKET_SLOTS = 4
"""The paper's Z."""
STASH_BLOCKS = 89
"""With Z = 4, a stash of this size overflows with probability 2^-80."""
POSITION_BYTES = 4
POSITIONS_PER_BLOCK = 16
"""The position map is an ORAM too, whose blocks are cache lines of 64 bytes."""
SCANNED_POSITIONS = 4096
"""A position map of at most this many entries is scanned, which ends the recursion."""


def levels(blocks: int) -> int:
    """Return the number of buckets on a path from the root to a leaf."""
    return max(1, (blocks - 1).bit_length())


def path_slots(blocks: int) -> int:
    """Return the slots on a path. A read fetches them all and writes them back, empty ones too."""
    return BUCKET_SLOTS * levels(blocks)


def tree_slots(blocks: int) -> int:
    """Return the number of slots in the tree that holds this many blocks."""
    return BUCKET_SLOTS * ((1 << levels(blocks)) - 1)


def trees(rows: int, row_bytes: int) -> list[tuple[int, int]]:
    """Return the blocks and the block size of each tree that a read visits: the table's, then the maps'."""
    found = [(rows, row_bytes)]
    while found[-1][0] > SCANNED_POSITIONS:
        found.append((-(-found[-1][0] // POSITIONS_PER_BLOCK), POSITIONS_PER_BLOCK * POSITION_BYTES))
    return found
