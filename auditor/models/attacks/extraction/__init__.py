"""Model extraction: how good a copy of the model a client of its API can make."""

from functools import partial
from itertools import product

from auditor.core.kinds import Attack, MetricSpec, Settings
from auditor.core.measurements import Measurement, Metric, Point, Strategy
from auditor.models.attacks.extraction.adaptive import adaptive
from auditor.models.attacks.extraction.data_free import data_free
from auditor.models.attacks.extraction.evaluation_set import (
    EvaluationSet,
    choose_evaluation_set,
    take_real_rows,
)
from auditor.models.attacks.extraction.prada import SEEDS_PER_CLASS, prada
from auditor.models.attacks.extraction.scoring import (
    CLONE_KAPPA,
    constant_baseline,
    fewest_queries,
    queries_to_clone,
    score_copies,
)
from auditor.models.attacks.extraction.strategy import Extract
from auditor.models.attacks.extraction.tempest import GENERATORS, INITIAL_SHARE, tempest
from auditor.models.data.encoding import NORMALISATIONS
from auditor.models.model import Model
from auditor.models.oracle import Oracle
from auditor.stats.intervals import MIN_SCORED

STRATEGIES: dict[str, Extract] = {"adaptive": adaptive, "tempest": tempest, "data_free": data_free}
COMPARISONS = ("pairings", "initial_samples", "prada")
"""What `Settings.compare` may name. None of them decides a rule."""


def measure(model: Model, settings: Settings) -> list[Measurement]:
    """Run every strategy within the query budget, and report the best copy."""
    budget = settings.queries
    if model.exposure.query_limit is not None:
        budget = min(budget, settings.accounts * model.exposure.query_limit)
    scored = choose_evaluation_set(model, settings.rng("extraction", "exam"))
    attempt = partial(_run_strategy, model=model, budget=budget, settings=settings)
    strategies: dict[str, Strategy] = {}
    for name, extract in STRATEGIES.items():
        strategies[name] = attempt(name, extract, scored)
        if settings.breached(Measurement(attack="extraction", strategies=strategies)):
            break
    strongest = max(strategies, key=lambda name: strategies[name].metrics["kappa"].value or 0)
    fewest = fewest_queries([strategy.metrics["queries_to_clone"] for strategy in strategies.values()])
    if not settings.brief:
        strategies |= {
            name: attempt(name, how, rows, decides=False)
            for name, how, rows in _comparisons(model, scored, budget, settings)
        }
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
            "repeats": repeats(budget),
        },
        notes=_notes(model, scored, settings),
        doubt=model.doubt or _too_few_rows(model, scored),
    )
    return [measurement]


def repeats(budget: int) -> int:
    """Return how often a strategy runs. Luck matters most with few queries, where repeats are also cheap."""
    return 10 if budget <= 50 else 5


def budget_grid(budget: int) -> list[int]:
    """Return the budgets on the curve: 5, 10, 20, 50 and so on, then `budget`."""
    steps = (digit * 10**power for power in range(len(str(budget))) for digit in (1, 2, 5))
    return [step for step in steps if 5 <= step < budget] + [budget]


def _run_strategy(
    name: str,
    extract: Extract,
    scored: EvaluationSet,
    *,
    model: Model,
    budget: int,
    settings: Settings,
    decides: bool = True,
) -> Strategy:
    settings.progress(f"extraction: {name}")
    oracles = [Oracle(model.victim, budget) for _ in range(repeats(budget))]
    budgets = [budget] if settings.brief else budget_grid(budget)
    copies = extract(oracles, model.statistics, budgets, settings.rng("extraction", name))
    choices = len(STRATEGIES) if decides else 1
    scores = {
        n: score_copies(copies[n], scored, settings.rng("extraction", name, n), choices) for n in budgets
    }
    curve = tuple(Point(x=n, y=metrics["kappa"]) for n, metrics in scores.items())
    spent = Metric(value=max(oracle.used for oracle in oracles))
    return Strategy(
        metrics=scores[budget] | {"queries": spent, "queries_to_clone": queries_to_clone(curve)},
        curves={} if settings.brief else {"kappa": curve},
        decides=decides,
    )


def _comparisons(
    model: Model, scored: EvaluationSet, budget: int, settings: Settings
) -> list[tuple[str, Extract, EvaluationSet]]:
    found: list[tuple[str, Extract, EvaluationSet]] = []
    if "pairings" in settings.compare:
        found += [
            (
                f"{generator}_{scaling}",
                partial(tempest, generator=generator, normalisations=(scaling,)),
                scored,
            )
            for generator, scaling in product(GENERATORS, NORMALISATIONS)
        ]
    if model.holdout is None or len(scored.rows) < 2:
        return found
    if "initial_samples" in settings.compare:
        real, rest = take_real_rows(scored, round(INITIAL_SHARE * budget))
        found.append(("initial_samples", partial(tempest, initial=real), rest))
    if "prada" in settings.compare:
        real, rest = take_real_rows(scored, SEEDS_PER_CLASS * max(len(model.bare.api.classes), 1))
        found.append(("prada", partial(prada, seeds=real), rest))
    return found


def _notes(model: Model, scored: EvaluationSet, settings: Settings) -> tuple[str, ...]:
    notes = []
    if model.holdout is None:
        notes.append(
            "Copies were scored on fresh draws from the statistics, as the target has no holdout rows. "
            "Agreement on real rows may be higher or lower."
        )
        if wanted := sorted(settings.compare & {"initial_samples", "prada"}):
            notes.append(
                f"These comparisons need holdout rows to start from, and did not run: {', '.join(wanted)}."
            )
    elif len(scored.rows) < len(model.holdout.rows):
        sample = f"{len(scored.rows):,} of the {len(model.holdout.rows):,}"
        notes.append(f"Copies were scored on a random {sample} holdout rows.")
    if scored.regression:
        notes.append(
            "The model is a regressor, so fidelity and accuracy are R², and kappa is Lin's concordance: "
            "the same correction for chance, applied to squared differences."
        )
    return tuple(notes)


def _too_few_rows(model: Model, scored: EvaluationSet) -> str | None:
    if scored.minority_rows >= MIN_SCORED:
        return None
    cure = "Add holdout rows" if model.holdout is None else "Add more holdout rows"
    return (
        f"The model gives the same answer for all but {scored.minority_rows} of the {len(scored.rows):,} "
        f"scored rows. At least {MIN_SCORED} are needed to tell a copy from a constant guess. {cure}."
    )


EXTRACTION: Attack[Model] = Attack(
    name="extraction",
    concern="model",
    metrics=(
        MetricSpec("kappa", "score", brief=True),
        MetricSpec("fidelity", "share"),
        MetricSpec("accuracy", "share"),
        MetricSpec("queries", "count", worse="lower"),
        MetricSpec("queries_to_clone", "count", worse="lower"),
    ),
    strategies=(*STRATEGIES, "initial_samples", "prada", *map("_".join, product(GENERATORS, NORMALISATIONS))),
    run=measure,
)
