"""The sentences that go with an extraction measurement: its notes, its doubt and what it lacks."""

from collections.abc import Iterator, Mapping

from auditor.core.kinds import Settings
from auditor.core.names import some_names
from auditor.models.attacks.extraction.comparisons import NEEDING_REAL_ROWS
from auditor.models.attacks.extraction.evaluation_set import EvaluationSet
from auditor.models.attacks.extraction.guesses import Guess
from auditor.models.model import Model
from auditor.stats.intervals import MIN_SCORED


def notes_on(
    model: Model, scored: EvaluationSet, guesses: Mapping[int, Guess], settings: Settings
) -> Iterator[str]:
    """Yield what the reader should know of how the attack was run."""
    if model.access == "internal":
        yield "The target declares that only the owner's systems see the answers, so this never blocks."
    if guesses:
        names = some_names([model.statistics.features[index].name for index in guesses])
        yield (
            f"The statistics do not show the real range, codes or missing values of: {names}. An attacker "
            "can guess those, so one method took each such feature's distribution from the holdout rows."
        )
    if model.holdout is None:
        yield (
            "Copies were scored on fresh draws from the statistics, as the target has no holdout rows. "
            "Agreement on real rows may be higher or lower."
        )
        if wanted := sorted(settings.compare.intersection(NEEDING_REAL_ROWS)):
            yield f"These comparisons need holdout rows to start from, and did not run: {', '.join(wanted)}."
    elif len(scored.rows) < len(model.holdout.rows):
        sample = f"{len(scored.rows):,} of the {len(model.holdout.rows):,}"
        yield f"Copies were scored on a random {sample} holdout rows."
    if scored.regression:
        yield (
            "The model is a regressor, so fidelity and accuracy are R², and kappa is Lin's concordance: "
            "the same correction for chance, applied to squared differences."
        )


def too_few_rows(model: Model, scored: EvaluationSet) -> str | None:
    """Return why the scored rows cannot decide a rule, if that is so."""
    if scored.minority_rows >= MIN_SCORED:
        return None
    cure = "Add holdout rows" if model.holdout is None else "Add more holdout rows"
    return (
        f"The model gives the same answer for all but {scored.minority_rows} of the {len(scored.rows):,} "
        f"scored rows. At least {MIN_SCORED} are needed to tell a copy from a constant guess. {cure}."
    )


def why_incomplete(model: Model, budget: int, spent: int) -> str | None:
    """Return what a real attacker could do and the audit could not, if anything."""
    if spent < budget:
        return (
            f"The endpoint's row limit left each attacker {spent:,} of their {budget:,} queries. "
            "Raise `model.max_rows`."
        )
    blank = [f.name for f in model.statistics.features if f.is_blank]
    if blank and model.holdout is None:
        return (
            f"The statistics give no figures for: {some_names(blank)}. An attacker would guess them, and the "
            "audit cannot. Add the figures, or holdout rows."
        )
    return None
