"""Model extraction: how good a copy of the model a client of its API can make."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from auditor.core.kinds import Attack, MetricSpec, Settings
from auditor.core.measurements import Measurement, Metric, Point, Strategy
from auditor.models.attacks.extraction.adaptive import adaptive
from auditor.models.attacks.extraction.comparisons import NEEDING_REAL_ROWS, PAIRINGS, comparisons
from auditor.models.attacks.extraction.data_free import data_free
from auditor.models.attacks.extraction.evaluation_set import EvaluationSet, choose_evaluation_set
from auditor.models.attacks.extraction.guesses import Guess, guess_features
from auditor.models.attacks.extraction.scoring import (
    CLONE_KAPPA,
    constant_baseline,
    fewest_queries,
    queries_to_clone,
    ranking_metrics,
    score_copies,
    victim_auc,
)
from auditor.models.attacks.extraction.strategy import Extract
from auditor.models.attacks.extraction.tempest import tempest
from auditor.models.data.features import Feature
from auditor.models.model import Model
from auditor.models.oracle import Oracle
from auditor.stats.intervals import MIN_SCORED

STRATEGIES: dict[str, Extract] = {"adaptive": adaptive, "tempest": tempest, "data_free": data_free}
"""These always run. `guessed` joins them where the statistics mislead."""
MIN_REPEATS = 2
"""Fewer give no interval for the attacker's luck."""
MAX_NAMED_FEATURES = 8
FILE_IS_A_COPY = "Whoever gets the model's file has a perfect copy, so there is nothing to extract."


@dataclass(frozen=True)
class _Effort:
    """How much each strategy asks, and among how many the best is picked."""

    budget: int
    repeats: int
    choices: int


def measure(model: Model, settings: Settings) -> list[Measurement]:
    """Run every strategy within the query budget, and report the best copy."""
    if model.access == "file":
        return [Measurement(attack="extraction", missing=FILE_IS_A_COPY, applies=False)]
    budget = settings.queries
    if model.exposure.query_limit is not None:
        budget = min(budget, settings.accounts * model.exposure.query_limit)
    scored = choose_evaluation_set(model, settings.rng("extraction", "exam"))
    guesses: dict[int, Guess] = {}
    if model.holdout:
        rng = settings.rng("extraction", "guesses")
        guesses = guess_features(model.statistics, model.holdout.rows, rng, black_box=model.graph is None)
    deciding = ({"guessed": partial(adaptive, guesses=guesses)} if guesses else {}) | STRATEGIES
    compared = frozenset() if settings.brief else settings.compare
    runs = len(deciding) + len(list(comparisons(compared, model, scored, budget)))
    effort = _within_allowance(budget, (model.allowance.extraction - len(scored.rows)) // runs, len(deciding))

    attempt = partial(_run_strategy, model=model, effort=effort, settings=settings)
    advisory, strategies = model.access == "internal", dict[str, Strategy]()
    for name, extract in deciding.items():
        strategies[name] = attempt(name, extract, scored)
        if settings.breached(Measurement(attack="extraction", strategies=strategies)):
            break
    strongest = max(strategies, key=lambda name: strategies[name].metrics["kappa"].value or 0)
    fewest = fewest_queries([strategy.metrics["queries_to_clone"] for strategy in strategies.values()])
    for name, extract, rows in comparisons(compared, model, scored, effort.budget):
        strategies[name] = attempt(name, extract, rows, decides=False)
    measurement = Measurement(
        attack="extraction",
        metrics=strategies[strongest].metrics | {"queries_to_clone": fewest},
        strategies=strategies,
        strongest=strongest,
        baseline=constant_baseline(scored),
        curves=strategies[strongest].curves,
        facts={
            "scored_rows": len(scored.rows),
            "scored_on": "draws" if model.holdout is None else "holdout",
            "output": model.victim.api.output,
            "clone_kappa": CLONE_KAPPA,
            "repeats": effort.repeats,
            "model_auc": victim_auc(scored, settings.rng("extraction", "auc")),
        },
        notes=tuple(_notes(model, scored, guesses, settings)),
        doubt=model.doubt or _too_few_rows(model, scored),
        incomplete=_incomplete(model, budget, effort),
        advisory=advisory,
    )
    return [measurement]


def budget_grid(budget: int) -> list[int]:
    """Return the budgets on the curve: 5, 10, 20, 50 and so on, then `budget`."""
    steps = (digit * 10**power for power in range(len(str(budget))) for digit in (1, 2, 5))
    return [step for step in steps if 5 <= step < budget] + [budget]


def _within_allowance(budget: int, rows_each: int, choices: int) -> _Effort:
    """Fit a strategy into the rows that an endpoint allows it: by fewer repeats first, then fewer queries."""
    wanted = 10 if budget <= 50 else 5  # luck matters most with few queries, where repeats are also cheap
    repeats = max(min(wanted, rows_each // budget), MIN_REPEATS)
    return _Effort(max(min(budget, rows_each // repeats), 1), repeats, choices)


def _run_strategy(
    name: str,
    extract: Extract,
    scored: EvaluationSet,
    *,
    model: Model,
    effort: _Effort,
    settings: Settings,
    decides: bool = True,
) -> Strategy:
    settings.progress(f"extraction: {name}")
    budget, choices = effort.budget, effort.choices if decides else 1
    oracles = [Oracle(model.victim, budget) for _ in range(effort.repeats)]
    budgets = [budget] if settings.brief else budget_grid(budget)
    copies = extract(oracles, model.statistics, budgets, settings.rng("extraction", name))
    answers = {n: [copy(scored.rows) for copy in copies[n]] for n in budgets}
    scores = {
        n: score_copies(answers[n], scored, settings.rng("extraction", name, n), choices) for n in budgets
    }
    curve = tuple(Point(x=n, y=metrics["kappa"]) for n, metrics in scores.items())
    metrics = scores[budget] | {
        "queries": Metric(value=max(oracle.used for oracle in oracles)),
        "queries_to_clone": queries_to_clone(curve),
    }
    if settings.brief:
        return Strategy(metrics=metrics, decides=decides)
    ranking = ranking_metrics(answers[budget], scored, settings.rng("extraction", name, "ranking"))
    return Strategy(metrics=metrics | ranking, curves={"kappa": curve}, decides=decides)


def _notes(
    model: Model, scored: EvaluationSet, guesses: Mapping[int, Guess], settings: Settings
) -> Iterator[str]:
    if model.access == "internal":
        yield "Only the owner's systems see the answers (`access: internal`), so this finding never blocks."
    if guesses:
        names = _listed([model.statistics.features[index] for index in guesses])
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


def _too_few_rows(model: Model, scored: EvaluationSet) -> str | None:
    if scored.minority_rows >= MIN_SCORED:
        return None
    cure = "Add holdout rows" if model.holdout is None else "Add more holdout rows"
    return (
        f"The model gives the same answer for all but {scored.minority_rows} of the {len(scored.rows):,} "
        f"scored rows. At least {MIN_SCORED} are needed to tell a copy from a constant guess. {cure}."
    )


def _incomplete(model: Model, budget: int, effort: _Effort) -> str | None:
    if effort.budget < budget:
        return (
            f"The endpoint's row limit left each attacker {effort.budget:,} of their {budget:,} queries. "
            "Raise `model.max_rows`."
        )
    blank = [f for f in model.statistics.features if f == Feature(f.name, integer=f.integer)]
    if blank and model.holdout is None:
        return (
            f"The statistics give no figures for: {_listed(blank)}. An attacker would guess them, and the "
            "audit cannot. Add the figures, or holdout rows."
        )
    return None


def _listed(features: list[Feature]) -> str:
    more = len(features) - MAX_NAMED_FEATURES
    return ", ".join(f.name for f in features[:MAX_NAMED_FEATURES]) + (
        f" and {more:,} more" if more > 0 else ""
    )


EXTRACTION: Attack[Model] = Attack(
    name="extraction",
    concern="model",
    metrics=(
        MetricSpec("kappa", "score", brief=True),
        MetricSpec("fidelity", "share"),
        MetricSpec("accuracy", "share"),
        MetricSpec("rank_correlation", "score"),
        MetricSpec("copy_auc", "score"),
        MetricSpec("queries", "count", worse="lower"),
        MetricSpec("queries_to_clone", "count", worse="lower"),
    ),
    strategies=("guessed", *STRATEGIES, *NEEDING_REAL_ROWS, *PAIRINGS),
    run=measure,
)
