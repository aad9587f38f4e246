"""The strategies that run on request, to compare with the TEMPEST paper. None of them decides a rule."""

from collections.abc import Collection, Iterator
from functools import partial
from itertools import product

from auditor.models.attacks.extraction.evaluation_set import EvaluationSet, take_real_rows
from auditor.models.attacks.extraction.prada import SEEDS_PER_CLASS, prada
from auditor.models.attacks.extraction.strategy import Extract
from auditor.models.attacks.extraction.tempest import GENERATORS, INITIAL_SHARE, tempest
from auditor.models.data.encoding import NORMALISATIONS
from auditor.models.model import Model

NEEDING_REAL_ROWS = ("initial_samples", "prada")
COMPARISONS = ("pairings", *NEEDING_REAL_ROWS)
"""What `Settings.compare` may name."""
PAIRINGS: dict[str, Extract] = {
    f"{generator}_{scaling}": partial(tempest, generator=generator, normalisations=(scaling,))
    for generator, scaling in product(GENERATORS, NORMALISATIONS)
}


def comparisons(
    wanted: Collection[str], model: Model, scored: EvaluationSet, budget: int
) -> Iterator[tuple[str, Extract, EvaluationSet]]:
    """Yield each wanted strategy that can run, with the rows that are left to score it on."""
    if "pairings" in wanted:
        yield from ((name, extract, scored) for name, extract in PAIRINGS.items())
    if model.holdout is None or len(scored.rows) < 2:
        return
    if "initial_samples" in wanted:
        real, rest = take_real_rows(scored, round(INITIAL_SHARE * budget))
        yield "initial_samples", partial(tempest, initial=real), rest
    if "prada" in wanted:
        real, rest = take_real_rows(scored, SEEDS_PER_CLASS * max(len(model.bare.api.classes), 1))
        yield "prada", partial(prada, seeds=real), rest
