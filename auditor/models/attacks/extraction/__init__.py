"""Model extraction: how good a copy of the model a client of its API can make."""

from dataclasses import dataclass, replace
from functools import partial

from auditor.core.kinds import Attack, MetricSpec, Settings
from auditor.core.measurements import Measurement, Metric, Point, Strategy
from auditor.models.attacks.extraction.adaptive import adaptive, round_totals
from auditor.models.attacks.extraction.comparisons import NEEDING_REAL_ROWS, PAIRINGS, comparisons
from auditor.models.attacks.extraction.data_free import data_free
from auditor.models.attacks.extraction.evaluation_set import EvaluationSet, choose_evaluation_set
from auditor.models.attacks.extraction.guesses import Guess, guess_features
from auditor.models.attacks.extraction.remarks import notes_on, too_few_rows, why_incomplete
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
from auditor.models.model import Model
from auditor.models.oracle import Oracle

STRATEGIES: dict[str, Extract] = {"adaptive": adaptive, "tempest": tempest, "data_free": data_free}
"""These always run. `guessed` joins them where the statistics mislead."""
MIN_REPEATS = 2
"""Fewer give no interval for the attacker's luck."""
EARLY_SHARES, MIN_EARLY_QUERIES = (0.1, 0.35), 30
"""A rerun first tries these shares of the budget. Together they cost about a sixth of the whole."""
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
    strategies = _early_breach(*next(iter(deciding.items())), scored, model, effort, settings)
    for name, extract in () if strategies else deciding.items():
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
            "model_auc": victim_auc(scored),
        },
        notes=tuple(notes_on(model, scored, guesses, settings)),
        doubt=model.doubt or too_few_rows(model, scored),
        incomplete=why_incomplete(model, budget, effort.budget),
        advisory=model.access == "internal",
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


def _early_breach(
    name: str, extract: Extract, scored: EvaluationSet, model: Model, effort: _Effort, settings: Settings
) -> dict[str, Strategy]:
    """In a rerun, return the strategy's result at a small part of the budget, if that already breaches.

    Its kappa has no upper bound, as the whole budget would reach more. The budgets are those of the first
    rounds, so an endpoint is sent no row that the full run would not send.
    """
    for share in EARLY_SHARES if settings.brief else ():
        budget = max((n for n in round_totals(effort.budget) if n <= share * effort.budget), default=0)
        if budget >= MIN_EARLY_QUERIES:
            smaller = replace(effort, budget=budget)
            metrics = _run_strategy(
                name, extract, scored, model=model, effort=smaller, settings=settings
            ).metrics
            found = {
                name: Strategy(
                    metrics=metrics | {"kappa": metrics["kappa"].model_copy(update={"high": None})}
                )
            }
            if settings.breached(Measurement(attack="extraction", strategies=found)):
                return found
    return {}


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
