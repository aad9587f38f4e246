"""The layer that `auditor.protect` puts in the place of an `Embedding` or `EmbeddingBag`."""

from typing import NamedTuple, NoReturn

import torch
from torch import Tensor, nn

from auditor.core.errors import InputError, Problem
from auditor.traces.protect.dhe import DeepHashEmbedding
from auditor.traces.protect.scan import NOT_SCRIPTABLE, is_traced, scan_sum, windows

RENORM_EPSILON = 1e-7
"""What torch adds to a row's norm under `max_norm`."""


class PaddedBags(NamedTuple):
    """Bags in slots of one width."""

    ids: Tensor
    """One line for each bag, or a single line that all bags share."""
    filled: Tensor
    """For each bag, the slots that belong to it."""
    weights: Tensor | None


class ObliviousEmbedding(nn.Module):
    """Gives the outputs of an `Embedding` or `EmbeddingBag` without indexing anything by its input.

    `source` is the table to scan, or the Deep Hash Embedding that replaces it. Invalid input raises, as in
    the original. An exported graph cannot raise, so it answers the whole batch with NaN.
    """

    def __init__(
        self,
        original: "nn.Embedding | nn.EmbeddingBag | ObliviousEmbedding",
        source: nn.Parameter | DeepHashEmbedding,
        pad_to: int | None,
    ) -> None:
        super().__init__()
        self.num_embeddings: int = original.num_embeddings
        self.embedding_dim: int = original.embedding_dim
        self.padding_idx: int | None = original.padding_idx
        self.max_norm: float | None = original.max_norm
        self.norm_type: float = original.norm_type
        self.pad_to = pad_to
        self.mode: str | None = getattr(original, "mode", None)
        """How a bag is pooled; None for an `Embedding`."""
        self.include_last_offset: bool = getattr(original, "include_last_offset", False)
        self.dhe = source if isinstance(source, DeepHashEmbedding) else None
        if isinstance(source, nn.Parameter):
            self.weight = source
        self.train(original.training)

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        """Take what the original layer takes, and return what it returns."""
        if input.is_nested and self.mode is None:
            return torch.nested.nested_tensor_from_jagged(self.forward(input.values()), input.offsets())  # type: ignore[attr-defined]
        ids = input.values() if input.is_nested else input
        in_range = ((ids >= 0) & (ids < self.num_embeddings)).all()
        output = (
            self._embed(input) if self.mode is None else self._embed_bags(input, offsets, per_sample_weights)
        )
        return _checked(output, in_range, IndexError("an id is outside the table"))

    def _embed(self, ids: Tensor) -> Tensor:
        if self.pad_to and not is_traced() and ids.dim() > 1 and ids.shape[1:].numel() != self.pad_to:
            # The layers after this one would show a list's length, whatever this one read.
            raise ValueError(
                f"an Embedding returns a vector for each id, so pad its lists to {self.pad_to} ids"
            )
        vectors = self._vectors(ids)
        if self.padding_idx is None:
            return vectors
        padding = vectors.detach() if self.dhe is None else torch.zeros_like(vectors)
        return torch.where(ids.unsqueeze(-1) == self.padding_idx, padding, vectors)

    def _embed_bags(self, ids: Tensor, offsets: Tensor | None, weights: Tensor | None) -> Tensor:
        if weights is not None and self.mode != "sum":
            raise ValueError("per_sample_weights need the mode 'sum'")
        if ids.is_nested:
            bounds = ids.offsets()  # type: ignore[attr-defined]
            ids, weights = ids.values(), None if weights is None else weights.values()
        elif ids.dim() == 2 and offsets is None:
            if not self.pad_to:
                return self._pool(PaddedBags(ids, torch.ones_like(ids, dtype=torch.bool), weights))
            bounds = torch.arange(ids.shape[0] + 1, device=ids.device) * ids.shape[1]
            ids, weights = ids.flatten(), None if weights is None else weights.flatten()
        elif ids.dim() == 1 and offsets is not None:
            end = torch.ones_like(ids).sum().unsqueeze(0)  # as a tensor, which an export keeps variable
            bounds = offsets if self.include_last_offset else torch.cat([offsets, end])
        else:
            raise ValueError("give ids of two dimensions, or ids of one dimension with offsets")
        lengths = bounds[1:] - bounds[:-1]
        output = self._pool(_pad_bags(ids, bounds[:-1], lengths, weights, self.pad_to))
        output = _checked(
            output, (lengths >= 0).all(), ValueError("offsets must not fall or pass the last id")
        )
        if not self.pad_to:
            return output
        too_long = ValueError(f"a bag has more than pad_to={self.pad_to} ids; cut it, or raise pad_to")
        return _checked(output, (lengths <= self.pad_to).all(), too_long)

    def _pool(self, bags: PaddedBags) -> Tensor:
        filled = bags.filled if self.padding_idx is None else bags.filled & (bags.ids != self.padding_idx)
        counts = filled.sum(1, keepdim=True)
        if self.mode == "max":
            vectors = torch.where(filled.unsqueeze(2), self._vectors(bags.ids), -torch.inf)
            largest = nn.functional.pad(vectors, (0, 0, 0, 1), value=-torch.inf).amax(1)
            return torch.where(counts > 0, largest, 0)
        weights = filled.to(next(self.parameters()).dtype)
        if bags.weights is not None:
            weights = weights * bags.weights
        if self.dhe is None and bags.ids.dim() == 2:
            total = scan_sum(self._table(), self.num_embeddings, bags.ids, weights)
        else:
            total = (weights.unsqueeze(1) @ self._vectors(bags.ids)).squeeze(1)
        return total / counts.clamp(min=1) if self.mode == "mean" else total

    def _vectors(self, ids: Tensor) -> Tensor:
        if self.dhe is not None:
            return self._renormed(self.dhe(ids))
        single = ids.reshape(-1, 1)
        ones = torch.ones_like(single, dtype=self.weight.dtype)
        return scan_sum(self._table(), self.num_embeddings, single, ones).reshape(
            *ids.shape, self.embedding_dim
        )

    def _table(self) -> Tensor:
        return self._renormed(self.weight)

    def _renormed(self, vectors: Tensor) -> Tensor:
        """Apply `max_norm` to all vectors, where torch rewrites only the rows that it reads."""
        if self.max_norm is None:
            return vectors
        norms = torch.linalg.vector_norm(vectors.detach(), self.norm_type, dim=-1, keepdim=True)
        return vectors * torch.where(norms > self.max_norm, self.max_norm / (norms + RENORM_EPSILON), 1)

    def __prepare_scriptable__(self) -> NoReturn:
        raise InputError(Problem(NOT_SCRIPTABLE))

    def extra_repr(self) -> str:
        """Describe the layer when the model is printed."""
        return f"{self.num_embeddings}, {self.embedding_dim}, mode={self.mode}, pad_to={self.pad_to}"


def _pad_bags(
    ids: Tensor, starts: Tensor, lengths: Tensor, weights: Tensor | None, pad_to: int | None
) -> PaddedBags:
    """Lay out flat ids in `pad_to` slots a bag, or in as many as the longest bag needs."""
    if is_traced() and not pad_to:  # no width is known, so every bag gets a slot for every id
        places = torch.arange(ids.shape[0], device=ids.device) - starts.unsqueeze(1)
        return PaddedBags(ids, (places >= 0) & (places < lengths.unsqueeze(1)), weights)
    width = pad_to or (max(int(lengths.max()), 1) if len(lengths) else 1)
    filled = torch.arange(width, device=ids.device) < lengths.unsqueeze(1)
    if not is_traced() and not pad_to and len(ids) == filled.numel() and filled.all():
        return PaddedBags(
            ids.reshape(-1, width), filled, None if weights is None else weights.reshape(-1, width)
        )
    return PaddedBags(
        windows(ids, starts, width), filled, None if weights is None else windows(weights, starts, width)
    )


def _checked(output: Tensor, valid: Tensor, error: Exception) -> Tensor:
    """Return the output if the input was valid. All valid inputs take the same branch."""
    if is_traced():
        return torch.where(valid, output, torch.nan)
    if not valid:
        raise error
    return output
