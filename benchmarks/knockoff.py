"""IBM ART's KnockoffNets, given TEMPEST's queries and network."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from art.attacks.extraction import KnockoffNets
from art.estimators.classification import BlackBoxClassifier, PyTorchClassifier

from auditor.models.attacks.extraction.network import BATCH, HIDDEN
from auditor.models.attacks.extraction.strategy import Substitute, training_targets
from auditor.models.data.encoding import Encoding
from auditor.models.data.features import Rows
from auditor.models.oracle import Answers, Victim


class SoftCrossEntropy(torch.nn.Module):
    """Given torch's own class of this loss, ART would reduce the probabilities to labels."""

    def forward(self, logits: torch.Tensor, shares: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(logits, shares)


def knockoff(
    victim: Victim, rows: Rows, encode: Encoding, rate: float, epochs: Sequence[int], seed: int
) -> Iterator[Substitute]:
    """The substitute after each number of epochs; it trains on when the next is asked for."""
    torch.manual_seed(seed)
    np.random.seed(seed)  # ART draws from the global state
    inputs, classes = encode(rows), len(victim.api.classes)
    answers = dict(zip(map(bytes, inputs), training_targets(victim.answer(rows), victim.api), strict=True))
    box = BlackBoxClassifier(
        lambda x: np.array([answers[bytes(row)] for row in x]), inputs.shape[1:], classes
    )
    network = torch.nn.Sequential(
        torch.nn.Linear(inputs.shape[1], HIDDEN), torch.nn.ReLU(), torch.nn.Linear(HIDDEN, classes)
    )
    optimizer = torch.optim.Adam(network.parameters(), rate)
    thief = PyTorchClassifier(network, SoftCrossEntropy(), inputs.shape[1:], classes, optimizer)
    for more in np.diff([0, *epochs]):
        attack = KnockoffNets(
            box, BATCH, len(rows), int(more), len(rows), verbose=False, use_probability=True
        )
        attack.extract(inputs, thieved_classifier=thief)
        yield lambda new: Answers(thief.predict(encode(new), batch_size=len(new)).argmax(axis=1))
