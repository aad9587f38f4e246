"""One adaptive attacker: what they ask in a round, and what they make of the answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from auditor.models.attacks.extraction.adaptive.acquisition import choose
from auditor.models.attacks.extraction.adaptive.gaussian_process import Fit, Process, blank
from auditor.models.attacks.extraction.adaptive.kernels import Kernel, smooth, steps
from auditor.models.attacks.extraction.adaptive.learning import learn
from auditor.models.attacks.extraction.adaptive.likelihoods import least_shown
from auditor.models.attacks.extraction.population import Population
from auditor.models.attacks.extraction.strategy import Array, join, targets
from auditor.models.data.encoding import Encoding
from auditor.models.data.features import Rows
from auditor.models.oracle import Answers, Api

POOL = 1500
"""Each round draws this many more rows than it asks about."""
TUNE_FROM = 10
CHEAP = 500
"""Past this many queries a fit takes long, and only the better process learns."""


Votes = tuple[tuple[float, Process], ...]


@dataclass(frozen=True)
class Attacker:
    """What one attacker knows between two rounds."""

    rng: np.random.Generator
    sample: Array
    kernels: tuple[Kernel, Kernel]
    inputs: Array
    asked: tuple[Rows, ...] = ()
    heard: tuple[Answers, ...] = ()
    fits: tuple[Fit, ...] = ()
    trust: tuple[float, float] = (1.0, 0.0)
    evidence: Array | float = 0.0
    votes: Mapping[int, Votes] = field(default_factory=dict)
    """What the copy was made of after each of the last rounds, by its number of queries."""

    @property
    def is_full(self) -> bool:
        """No fit holds every query."""
        return all(len(fit.rows) < len(self.inputs) for fit in self.fits)


def novice(people: Population, encode: Encoding, rng: np.random.Generator) -> Attacker:
    sample = encode(people.draw(POOL, rng))
    return Attacker(rng, sample, (smooth(sample, people.groups(POOL)), steps(sample)), sample[:0])


def next_rows(people: Population, encode: Encoding, size: int, attacker: Attacker) -> Rows:
    count, rng = size - len(attacker.inputs), attacker.rng
    if not attacker.fits:
        return people.draw(count, rng)
    pool = _pool(people, POOL + count, join(attacker.heard), rng)
    return np.asarray(pool[choose(attacker.fits[np.argmax(attacker.trust)], encode(pool), count, rng)])


def taught(
    documented: Api, encode: Encoding, budget: int, attacker: Attacker, rows: Rows, reply: Answers
) -> Attacker:
    fresh = encode(rows)
    heard, inputs = (*attacker.heard, reply), np.vstack([attacker.inputs, fresh])
    size, (api, answers) = len(inputs), interpreted(join(heard), documented)
    if not attacker.fits or attacker.fits[0].process.api != api:
        attacker = replace(attacker, fits=tuple(blank(api, k, attacker.sample) for k in attacker.kernels))
    elif len(attacker.inputs) >= TUNE_FROM:
        attacker = _reweighed(attacker, fresh, answers[-len(fresh) :])
    # Tuning doubles the cost of a round, and after the last of many it changes little.
    tune = size >= TUNE_FROM and (size < budget or size <= CHEAP)
    fits = tuple(
        learn(fit, inputs, answers, attacker.rng, tune=tune) if _learns(fit, trust, size) else fit
        for fit, trust in zip(attacker.fits, attacker.trust, strict=True)
    )
    attacker = replace(attacker, inputs=inputs, asked=(*attacker.asked, rows), heard=heard, fits=fits)
    # Once a fit has to drop rows, the earlier ones keep their votes, and with them what they learnt.
    recent = list(attacker.votes.items())[-2:]
    earlier = recent[-1][1] if attacker.is_full else ()
    votes = (*earlier, *zip(attacker.trust, (fit.process for fit in fits), strict=True))
    return replace(attacker, votes=dict([*recent, (size, votes)]))


def _reweighed(attacker: Attacker, fresh: Array, answers: Array) -> Attacker:
    """Least squares for the blend, on answers that neither process has seen. Older rounds fade."""
    a, b = (fit.process.answers(fresh) for fit in attacker.fits)
    evidence = 0.7 * attacker.evidence + np.array([np.vdot(answers - b, a - b), np.vdot(a - b, a - b)])
    share = float(np.clip(evidence[0] / evidence[1], 0, 1)) if evidence[1] else 1.0
    return replace(attacker, evidence=evidence, trust=(share, 1 - share))


def _learns(fit: Fit, trust: float, size: int) -> bool:
    """A process that has fallen behind keeps its place in the blend, and catches up if it regains trust."""
    return fit.seen < 200 or trust >= (0.25 if size <= CHEAP else 0.5)


def interpreted(heard: Answers, api: Api) -> tuple[Api, Array]:
    """Probabilities that are mostly 0 and 1 are best read as labels."""
    if heard.probabilities is not None:
        graded = (heard.probabilities >= least_shown(api)).sum(axis=1) > 1
        if graded.mean() < 0.5:
            api, heard = replace(api, output="label"), Answers(heard.predictions)
    return api, targets(heard, api)


def _pool(people: Population, count: int, heard: Answers, rng: np.random.Generator) -> Rows:
    """While nearly all answers are alike, the boundary must lie further out, as it does for rare events."""
    alike = np.unique(heard.predictions, return_counts=True)[1].max() > 0.9 * len(heard.predictions)
    far = count // 2 if alike else 0
    return np.vstack([people.draw(count - far, rng), people.draw(far, rng, tails=True)])
