"""Path ORAM, to measure what it would cost. It encrypts nothing, and is no use in production.

Stefanov et al., "Path ORAM: An Extremely Simple Oblivious RAM Protocol", arXiv:1202.5150.
"""

from collections.abc import Sequence
from typing import Generic, TypeVar

import numpy as np

Data = TypeVar("Data")

BUCKET_SLOTS = 4
"""The paper's Z."""


def levels(blocks: int) -> int:
    """Return the number of buckets on a path from the root to a leaf."""
    return max(1, (blocks - 1).bit_length())


def blocks_per_read(blocks: int) -> int:
    """Return the blocks that one read moves: a whole path is read and written back, empty slots too."""
    return 2 * BUCKET_SLOTS * levels(blocks)


def tree_slots(blocks: int) -> int:
    """Return the number of slots in the tree that holds this many blocks."""
    return BUCKET_SLOTS * ((1 << levels(blocks)) - 1)


class PathOram(Generic[Data]):
    """A Path ORAM in which each block lies on the path to its leaf, or in the stash.

    Node n of the tree has the children 2n and 2n + 1.
    """

    def __init__(self, contents: Sequence[Data], rng: np.random.Generator) -> None:
        self.leaves_shown: list[int] = []
        """All that an observer learns."""
        self.blocks_moved = 0
        self._rng = rng
        self._levels = levels(len(contents))
        self._leaves = 1 << (self._levels - 1)
        self._tree: list[dict[int, Data]] = [{} for _ in range(2 * self._leaves)]
        self._position: list[int] = rng.integers(self._leaves, size=len(contents)).tolist()
        self._stash: dict[int, Data] = {}
        for block, data in enumerate(contents):
            node = self._leaves + self._position[block]
            while node and len(self._tree[node]) == BUCKET_SLOTS:
                node >>= 1
            (self._tree[node] if node else self._stash)[block] = data
        self.largest_stash = len(self._stash)
        """The most blocks that were left over between reads."""

    def read(self, block: int) -> Data:
        """Return a block's data by reading its whole path, and move the block to a fresh random leaf."""
        leaf = self._position[block]
        self._position[block] = int(self._rng.integers(self._leaves))
        self.leaves_shown.append(leaf)
        path = [(self._leaves + leaf) >> height for height in range(self._levels)]
        for node in path:
            self._stash.update(self._tree[node])
            self.blocks_moved += BUCKET_SLOTS
        data = self._stash[block]
        self._write_back(leaf, path)
        return data

    def _write_back(self, leaf: int, path: Sequence[int]) -> None:
        """Put each block as near to the leaf as its own path allows."""
        meeting: list[list[int]] = [[] for _ in path]
        for block in self._stash:
            meeting[(self._position[block] ^ leaf).bit_length()].append(block)
        waiting: list[int] = []
        for node, blocks in zip(path, meeting, strict=True):
            waiting += blocks
            self._tree[node] = {block: self._stash.pop(block) for block in waiting[-BUCKET_SLOTS:]}
            del waiting[-BUCKET_SLOTS:]
            self.blocks_moved += BUCKET_SLOTS
        self.largest_stash = max(self.largest_stash, len(self._stash))
