"""Signs that a model gets its features on another scale, or in another order, than in training."""

from collections.abc import Callable, Sequence

import numpy as np

from auditor.models.data.features import Rows
from auditor.models.input_checks.graph_ranges import has_scaler, misfit, off_scale
from auditor.models.input_checks.perturbations import (
    MIN_Z,
    Feed,
    Trial,
    balanced,
    better_feed,
    other_feeds,
    standardiser,
)
from auditor.models.model import Examples, Model
from auditor.models.oracle import Answers
from auditor.models.sources.onnx.graph import Graph
from auditor.models.sources.predictor import Matrix, Predictor
from auditor.models.sources.reading import Reading
from auditor.tables.sheets import positions

ROWS = 4000
MIN_REAL_ROWS = 100
MIN_GAIN = 0.01
MIN_GAIN_IN_TRAINING = 0.004
"""A model is fitted to its training rows, so there any other feed should do worse."""
MIN_GAIN_VOUCHED = 0.1
"""Where other signs speak for the feed, a model that could do a little better is just weak."""

# These models are rightly certain of most rows, whatever their scale.
_DECISIVE = ("TreeEnsemble", "TopK", "ReduceLogSumExp")


def misfeed(
    model: Model,
    predictor: Predictor,
    reading: Reading,
    graph: Graph | None,
    orders: Sequence[Sequence[str]],
    drawn: Rows,
) -> str | None:
    """A clause that names the sign. `drawn` rows stand in where real ones are few."""

    def answer(matrix: Matrix) -> Answers:
        return reading.answers(predictor.outputs(matrix))

    if graph and (name := _unknown_text(model, predictor, graph)):
        return f"its encoders know few or none of the categories of '{name}'"
    real = [each for each in (model.training, model.holdout) if each]
    samples = [each.rows[:ROWS] for each in real]
    rows = np.vstack(samples if sum(map(len, samples)) >= MIN_REAL_ROWS else [*samples, drawn])
    matrix, scales_itself = predictor.encode(rows), graph is not None and has_scaler(graph)
    if graph and (
        cause := misfit(graph, predictor, np.vstack([matrix, predictor.encode(_extremes(model, rows))]))
    ):
        return cause
    operators = predictor.operators.get(reading.scores or reading.label or "", ())
    expects_small = (
        bool(operators) and not scales_itself and not any(o.startswith(_DECISIVE) for o in operators)
    )
    trial = None
    if real and (examples := balanced(real[0])).labels is not None:
        trial = Trial(predictor.encode(examples.rows), examples.labels, answer)
        gain = MIN_GAIN_IN_TRAINING if model.training else MIN_GAIN
        # Large numbers that a network was not trained on would ruin its probabilities.
        unscaled = expects_small and _large(matrix, range(matrix.shape[1])) and _beats_prior(model, real[0])
        gain = MIN_GAIN_VOUCHED if scales_itself or unscaled else gain
        if feed := better_feed(trial, other_feeds(matrix, predictor.columns, orders), gain):
            return f"it answers clearly better {feed.description}"
    if cause := _odd_inputs(predictor, matrix, trial, expects_small=expects_small):
        return cause
    return _overdriven(predictor, matrix, answer) if expects_small and not trial else None


def _unknown_text(model: Model, predictor: Predictor, graph: Graph) -> str | None:
    """An encoder that knows 'Female' takes 'F' for no category at all, and says nothing."""
    tensors = {tensor.name for tensor in graph.inputs if tensor.dtype.kind == "O"}
    texts = {column.feature for column in predictor.columns if column.tensor in tensors and graph.categories}
    for feature in model.statistics.features:
        if (
            feature.name in texts
            and (positions(feature.categories, graph.categories) >= 0) @ np.array(feature.shares) < 0.1
        ):
            return feature.name
    return None


def _beats_prior(model: Model, examples: Examples) -> bool:
    """Whether the probabilities have a lower log loss than the classes' shares alone."""
    probabilities = model.bare.answer(examples.rows[:ROWS]).probabilities
    if probabilities is None or examples.labels is None:
        return False
    labels = examples.labels[:ROWS].astype(np.int64)
    rows = np.flatnonzero(labels >= 0)
    shares = np.bincount(labels[rows]) / len(rows)
    return bool(np.log(probabilities[rows, labels[rows]].clip(1e-6) / shares[labels[rows]]).mean() > 0)


def _extremes(model: Model, rows: Rows) -> Rows:
    """The published minima and maxima, which a sample seldom reaches."""
    bounds = model.statistics.bounds
    return np.where(np.isnan(bounds), rows[:1], bounds)


def _odd_inputs(
    predictor: Predictor, matrix: Matrix, trial: Trial | None, *, expects_small: bool
) -> str | None:
    """Centres and scales in the target that do not suit their features, unless the labels bear them out."""
    measured = {at: (c.center, c.scale) for at, c in enumerate(predictor.columns) if c.measured}
    scaled = [at for at, scaling in measured.items() if scaling != (0, 1)]
    if not scaled:
        return None
    center, scale = np.array([measured[at] for at in scaled]).T
    odd = [scaled[at] for at in off_scale(matrix[:, scaled] * scale + center, center, scale)]
    if expects_small:
        odd += [at for at in _large(matrix, list(measured)) if at not in scaled]
    if not odd or (trial and trial.gain(Feed("", standardiser(matrix, odd)))[1] < -MIN_Z):
        return None
    names = ", ".join(f"'{predictor.columns[at].feature}'" for at in odd[:5])
    return f"`center` and `scale` do not suit the values of {names}"


def _large(matrix: Matrix, among: Sequence[int]) -> list[int]:
    sizes = np.sqrt(np.mean(np.nan_to_num(matrix[:, list(among)]) ** 2, axis=0))
    return [at for at, size in zip(among, sizes, strict=True) if size > 5]


def _overdriven(predictor: Predictor, matrix: Matrix, answer: Callable[[Matrix], Answers]) -> str | None:
    """A linear model or network that was trained on scaled numbers is certain of nearly any raw ones."""
    measured = [at for at, column in enumerate(predictor.columns) if column.measured]
    now = answer(matrix).probabilities
    if now is None or not _large(matrix, measured):
        return None
    tamed = np.asarray(answer(standardiser(matrix, measured)(matrix)).probabilities)
    at_home = tamed.std(axis=0).max() > 0.1 and not _lopsided(tamed)
    runner_up = np.median(np.sort(now, axis=1)[:, -2])
    if at_home and runner_up < (0.01 if _lopsided(now) else 1e-12):
        return "it is certain of nearly every answer, as if it expected scaled numbers"
    return None


def _lopsided(probabilities: Matrix) -> bool:
    return bool(np.bincount(probabilities.argmax(axis=1)).max() > 0.9 * len(probabilities))
