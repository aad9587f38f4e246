"""Deep Hash Embedding: compute an id's vector from hashes of the id, with no table to read.

Kang et al., "Learning to Embed Categorical Features without Embedding Tables for Recommendation",
arXiv:2010.10784.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NoReturn

import torch
from torch import Tensor, nn

from auditor.core.errors import InputError, Problem
from auditor.traces.protect.scan import NOT_SCRIPTABLE, in_groups
from auditor.traces.protect.sizes import DHE_HASHES, DHE_HIDDEN, DHE_PRIME

LIMB = 2**30
"""Ids are hashed in two parts of this size, so that no product overflows 64 bits."""


class DeepHashEmbedding(nn.Module):
    """A replacement for `nn.Embedding` that must be trained. It takes any ids from 0 to 2^60.

    Each of `hashes` universal hashes, (a * low + b * high + c) mod p, is scaled to [-1, 1]. A network with
    `hidden` layers decodes that encoding into the vector. The hashes are saved with the weights.
    """

    coefficients: Tensor

    def __init__(
        self, embedding_dim: int, *, hashes: int = DHE_HASHES, hidden: Sequence[int] = DHE_HIDDEN
    ) -> None:
        super().__init__()
        self.embedding_dim = embedding_dim
        self.register_buffer("coefficients", torch.randint(1, DHE_PRIME, (3, hashes)))
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise([hashes, *hidden, embedding_dim]))

    def forward(self, input: Tensor) -> Tensor:
        """Return a vector for each id, along a new last axis."""
        return in_groups(self._decode, input.reshape(-1, 1).long()).reshape(*input.shape, self.embedding_dim)

    def __prepare_scriptable__(self) -> NoReturn:
        raise InputError(Problem(NOT_SCRIPTABLE))

    def _decode(self, ids: Tensor) -> Tensor:
        a, b, c = self.coefficients.chunk(3)
        hashed = (a * (ids % LIMB) + b * (ids // LIMB) + c) % DHE_PRIME
        vectors: Tensor = (hashed.float() * (2 / DHE_PRIME) - 1).to(next(self.parameters()).dtype)
        for depth, layer in enumerate(self.layers):
            vectors = layer(nn.functional.silu(vectors) if depth else vectors)
        return vectors
