"""Signs that what was read as a model's logits is something else: separate predictions, or points."""

import numpy as np

from auditor.models.data.rows import probe_rows
from auditor.models.input_checks.perturbations import MIN_Z, LabelledSample, answer_matrix, compare
from auditor.models.model import Model
from auditor.models.oracle import Answers
from auditor.models.sources.decoder import stated_column

MIN_GAIN = 0.02
"""In AUC. One of a pair of true logits ranks rows no better than their difference."""
MAX_COLUMNS = 50
MAX_LOGIT = 20
"""From here on, a probability is within two billionths of 1."""


def gives_points(model: Model) -> bool:
    """Tell whether a lone "logit" is never negative and often huge, as a credit score or a percentage is."""
    decoder, predictor = model.decoder, model.predictor
    if decoder.kind != "logits" or decoder.stated.kind:
        return False
    outputs = predictor(probe_rows(model.statistics.features, model.allowance.sample))
    scores = stated_column(outputs.arrays[decoder.scores or ""], decoder.stated)
    return bool(scores.shape[1] == 1 and scores.min() >= 0 and scores.max() > MAX_LOGIT)


def better_column(sample: LabelledSample) -> int | None:
    """Return the column of raw scores that predicts a two-valued label clearly better than all together."""
    decoder, predictor = sample.model.decoder, sample.model.predictor
    present, labels = np.unique(sample.labels, return_inverse=True)
    if decoder.kind != "logits" or decoder.label or decoder.stated.kind or len(present) != 2:
        return None
    scores = predictor.source.run(predictor.encoder.to_feeds(sample.matrix)).arrays[decoder.scores or ""]
    now = np.asarray(answer_matrix(sample.model, sample.matrix).probabilities)[:, present]
    gains = []
    for column in stated_column(scores, decoder.stated).T[:MAX_COLUMNS]:
        rank = (column.argsort().argsort() + 1) / (len(column) + 1)
        gains.append(
            compare(Answers(labels, now), Answers(labels, np.column_stack([1 - rank, rank])), labels)
        )
    best = int(np.argmax([gain.size for gain in gains]))
    return best if gains[best].size >= MIN_GAIN and gains[best].z >= MIN_Z else None
