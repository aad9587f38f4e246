"""Model extraction: how good a copy of the model a client of its API can make."""

from functools import partial
from itertools import product

from auditor.core.kinds import Attack, MetricSpec, Settings
from auditor.core.measurements import Measurement, Metric, Point, Strategy
from auditor.models.attacks.extraction.adaptive import adaptive
from auditor.models.attacks.extraction.data_free import data_free
from auditor.models.attacks.extraction.evaluation_set import set_exam, take_real_rows
from auditor.models.attacks.extraction.prada import SEEDS_PER_CLASS, prada
from auditor.models.attacks.extraction.scoring import (
    CLONE_KAPPA,
    Exam,
    baseline,
    queries_to_clone,
    score,
    soonest,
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
    budget = settings.queries
    if model.exposure.query_limit is not None:
        budget = min(budget, settings.accounts * model.exposure.query_limit)
    exam = set_exam(model, settings.rng("extraction", "exam"))
    attempt = partial(_attempt, model=model, budget=budget, settings=settings)
    strategies: dict[str, Strategy] = {}
    for name, extract in STRATEGIES.items():
        strategies[name] = attempt(name, extract, exam)
        if settings.breached(Measurement(attack="extraction", strategies=strategies)):
            break
    strongest = max(strategies, key=lambda name: strategies[name].metrics["kappa"].value or 0)
    fewest = soonest([strategy.metrics["queries_to_clone"] for strategy in strategies.values()])
    if not settings.brief:
        strategies |= {
            name: attempt(name, how, rows) for name, how, rows in _comparisons(model, exam, budget, settings)
        }
    measurement = Measurement(
        attack="extraction",
        metrics=strategies[strongest].metrics | {"queries_to_clone": fewest},
        strategies=strategies,
        strongest=strongest,
        baseline=baseline(exam),
        curves=strategies[strongest].curves,
        facts={
            "scored_rows": len(exam.rows),
            "scored_on": "draws" if model.holdout is None else "holdout",
            "output": model.victim.api.output,
            "clone_kappa": CLONE_KAPPA,
            "repeats": repeats(budget),
        },
        notes=_notes(model, exam, settings),
        doubt=model.doubt or _too_few(model, exam),
    )
    return [measurement]


def repeats(budget: int) -> int:
    """Luck matters most where queries are few, and there more attackers cost little."""
    return 10 if budget <= 50 else 5


def budget_grid(budget: int) -> list[int]:
    steps = (digit * 10**power for power in range(len(str(budget))) for digit in (1, 2, 5))
    return [step for step in steps if 5 <= step < budget] + [budget]


def _attempt(
    name: str, extract: Extract, exam: Exam, *, model: Model, budget: int, settings: Settings
) -> Strategy:
    settings.progress(f"extraction: {name}")
    oracles = [Oracle(model.victim, budget) for _ in range(repeats(budget))]
    budgets = [budget] if settings.brief else budget_grid(budget)
    copies = extract(oracles, model.statistics, budgets, settings.rng("extraction", name))
    decides = name in STRATEGIES
    choices = len(STRATEGIES) if decides else 1
    scores = {n: score(copies[n], exam, settings.rng("extraction", name, n), choices) for n in budgets}
    curve = tuple(Point(x=n, y=metrics["kappa"]) for n, metrics in scores.items())
    spent = Metric(value=max(oracle.used for oracle in oracles))
    return Strategy(
        metrics=scores[budget] | {"queries": spent, "queries_to_clone": queries_to_clone(curve)},
        curves={} if settings.brief else {"kappa": curve},
        decides=decides,
    )


def _comparisons(
    model: Model, exam: Exam, budget: int, settings: Settings
) -> list[tuple[str, Extract, Exam]]:
    found: list[tuple[str, Extract, Exam]] = []
    if "pairings" in settings.compare:
        found += [
            (f"{generator}_{scaling}", partial(tempest, generator=generator, normalisations=(scaling,)), exam)
            for generator, scaling in product(GENERATORS, NORMALISATIONS)
        ]
    if model.holdout is None or len(exam.rows) < 2:
        return found
    if "initial_samples" in settings.compare:
        real, rest = take_real_rows(exam, round(INITIAL_SHARE * budget))
        found.append(("initial_samples", partial(tempest, initial=real), rest))
    if "prada" in settings.compare:
        real, rest = take_real_rows(exam, SEEDS_PER_CLASS * max(len(model.bare.api.classes), 1))
        found.append(("prada", partial(prada, seeds=real), rest))
    return found


def _notes(model: Model, exam: Exam, settings: Settings) -> tuple[str, ...]:
    notes = []
    if model.holdout is None:
        notes.append(
            "Copies were scored on fresh draws from the statistics, as the target has no holdout rows. "
            "Agreement on real rows may be higher or lower."
        )
        if wanted := sorted(settings.compare & {"initial_samples", "prada"}):
            notes.append(f"Left out for want of real rows to start from: {', '.join(wanted)}.")
    elif len(exam.rows) < len(model.holdout.rows):
        sample = f"{len(exam.rows):,} of the {len(model.holdout.rows):,}"
        notes.append(f"Copies were scored on a random {sample} holdout rows.")
    if exam.regression:
        notes.append(
            "The model is a regressor, so fidelity and accuracy are R², and kappa is Lin's concordance: "
            "the same correction for chance, applied to squared differences."
        )
    return tuple(notes)


def _too_few(model: Model, exam: Exam) -> str | None:
    if exam.informative >= MIN_SCORED:
        return None
    cure = "Add holdout rows" if model.holdout is None else "Add more holdout rows"
    return (
        f"The model departs from its commonest answer on only {exam.informative} of the {len(exam.rows):,} "
        f"scored rows, and {MIN_SCORED} are needed to tell a copy from a constant guess. {cure}."
    )


EXTRACTION: Attack[Model] = Attack(
    name="extraction",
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
