"""One adaptive attacker: the queries of a round, and the update from their answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from auditor.models.attacks.extraction.adaptive.acquisition import choose_queries
from auditor.models.attacks.extraction.adaptive.fitting import update_posterior
from auditor.models.attacks.extraction.adaptive.gaussian_process import (
    GaussianProcess,
    Posterior,
    empty_posterior,
)
from auditor.models.attacks.extraction.adaptive.kernels import Kernel, smooth_kernel, step_kernel
from auditor.models.attacks.extraction.adaptive.likelihoods import smallest_probability
from auditor.models.attacks.extraction.query_distribution import QueryDistribution
from auditor.models.attacks.extraction.strategy import Array, Encode, concatenate_answers, training_targets
from auditor.models.data.features import Rows
from auditor.models.oracle import Answers, Api

# Tuned on the development tables of `benchmarks.art`.
POOL = 1500
"""Each round draws this many more candidates than it asks about."""
TUNE_FROM = 10
"""The queries needed before hyperparameters and blend weights are fitted."""
ALWAYS_REFIT_UNDER = 200
COSTLY_FROM = 500
"""Past this many queries a fit takes long, so only the better process is refitted."""
MIN_WEIGHT_TO_REFIT = 0.25
EVIDENCE_DECAY = 0.7
"""How much a round's evidence on the blend weights still counts in the next."""
RARE_EVENTS_FROM = 0.9
"""While more than this share of the answers are alike, half of the candidates come from the tails."""

WeightedProcesses = tuple[tuple[float, GaussianProcess], ...]


@dataclass(frozen=True)
class AdaptiveAttacker:
    """What one attacker knows between two rounds."""

    rng: np.random.Generator
    kernels: tuple[Kernel, Kernel]
    inputs: Array
    """All queries so far, encoded."""
    queries: tuple[Rows, ...] = ()
    replies: tuple[Answers, ...] = ()
    posteriors: tuple[Posterior, ...] = ()
    weights: tuple[float, float] = (1.0, 0.0)
    """Of the two processes in the blend."""
    evidence: Array | float = 0.0
    """The numerator and denominator of the first weight's least-squares estimate."""
    blends: Mapping[int, WeightedProcesses] = field(default_factory=dict)
    """What the copy was made of after each of the last rounds, by its number of queries."""

    @property
    def has_dropped_queries(self) -> bool:
        """Whether neither process is fitted on every query."""
        return all(len(posterior.rows) < len(self.inputs) for posterior in self.posteriors)


def new_attacker(source: QueryDistribution, encode: Encode, rng: np.random.Generator) -> AdaptiveAttacker:
    """Return an attacker who has asked nothing yet."""
    sample = encode(source.draw(POOL, rng))
    return AdaptiveAttacker(
        rng, (smooth_kernel(sample, source.groups(POOL)), step_kernel(sample)), sample[:0]
    )


def next_queries(source: QueryDistribution, encode: Encode, total: int, attacker: AdaptiveAttacker) -> Rows:
    """Return the rows that bring the attacker's queries up to `total`."""
    count, rng = total - len(attacker.inputs), attacker.rng
    if not attacker.posteriors:
        return source.draw(count, rng)
    pool = _candidates(source, POOL + count, concatenate_answers(attacker.replies), rng)
    better = attacker.posteriors[np.argmax(attacker.weights)]
    return np.asarray(pool[choose_queries(better, encode(pool), count, rng)])


def update_attacker(
    documented: Api, encode: Encode, budget: int, attacker: AdaptiveAttacker, rows: Rows, reply: Answers
) -> AdaptiveAttacker:
    """Return the attacker after one round, with the processes reweighed and refitted."""
    fresh = encode(rows)
    replies, inputs = (*attacker.replies, reply), np.vstack([attacker.inputs, fresh])
    total, (api, answers) = len(inputs), effective_answers(concatenate_answers(replies), documented)
    if not attacker.posteriors or attacker.posteriors[0].process.api != api:
        attacker = replace(
            attacker, posteriors=tuple(empty_posterior(api, k, inputs) for k in attacker.kernels)
        )
    elif len(attacker.inputs) >= TUNE_FROM:
        attacker = _reweigh(attacker, fresh, answers[-len(fresh) :])
    # Tuning doubles the cost of a round, and after the last of many it changes little.
    tune = total >= TUNE_FROM and (total < budget or total <= COSTLY_FROM)
    posteriors = tuple(
        update_posterior(each, inputs, answers, attacker.rng, tune=tune)
        if _worth_refitting(each, weight, total)
        else each
        for each, weight in zip(attacker.posteriors, attacker.weights, strict=True)
    )
    queries = (*attacker.queries, rows)
    attacker = replace(attacker, inputs=inputs, queries=queries, replies=replies, posteriors=posteriors)
    # Once queries are dropped, the earlier processes stay in the blend, so that what they learnt is kept.
    recent = list(attacker.blends.items())[-2:]
    earlier = recent[-1][1] if attacker.has_dropped_queries else ()
    blend = (*earlier, *zip(attacker.weights, (each.process for each in posteriors), strict=True))
    return replace(attacker, blends=dict([*recent, (total, blend)]))


def effective_answers(replies: Answers, api: Api) -> tuple[Api, Array]:
    """Return the API as it behaves, and the answers to learn. Probabilities of mostly 0 and 1 are labels."""
    if replies.probabilities is not None:
        graded = (replies.probabilities >= smallest_probability(api)).sum(axis=1) > 1
        if graded.mean() < 0.5:
            api, replies = replace(api, output="label"), Answers(replies.predictions)
    return api, training_targets(replies, api)


def _reweigh(attacker: AdaptiveAttacker, fresh: Array, answers: Array) -> AdaptiveAttacker:
    """Fit the blend weights by least squares, on answers that neither process has seen."""
    a, b = (posterior.process.predict_answers(fresh) for posterior in attacker.posteriors)
    new_evidence = np.array([np.vdot(answers - b, a - b), np.vdot(a - b, a - b)])
    numerator, denominator = evidence = EVIDENCE_DECAY * attacker.evidence + new_evidence
    share = float(np.clip(numerator / denominator, 0, 1)) if denominator else 1.0
    return replace(attacker, evidence=evidence, weights=(share, 1 - share))


def _worth_refitting(posterior: Posterior, weight: float, total: int) -> bool:
    """Tell whether to refit. A skipped process stays in the blend, and catches up if it regains weight."""
    return posterior.seen < ALWAYS_REFIT_UNDER or weight >= (
        MIN_WEIGHT_TO_REFIT if total <= COSTLY_FROM else 0.5
    )


def _candidates(source: QueryDistribution, count: int, replies: Answers, rng: np.random.Generator) -> Rows:
    """Draw candidates. While nearly all answers are alike, the boundary must lie further out."""
    commonest = np.unique(replies.predictions, return_counts=True)[1].max()
    far = count // 2 if commonest > RARE_EVENTS_FROM * len(replies.predictions) else 0
    return np.vstack([source.draw(count - far, rng), source.draw(far, rng, tails=True)])
