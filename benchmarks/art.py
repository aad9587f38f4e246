"""Extraction against IBM ART's KnockoffNets: strength, speed and scale."""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
from scipy.special import expit

from auditor.core.kinds import Settings
from auditor.core.threads import one_thread
from auditor.models.attacks.extraction import EXTRACTION
from auditor.models.attacks.extraction.adaptive import adaptive
from auditor.models.attacks.extraction.network import EPOCHS, LEARNING_RATE
from auditor.models.attacks.extraction.strategy import Array
from auditor.models.attacks.extraction.tempest import GENERATORS, generate, tempest
from auditor.models.data.encoding import NORMALISATIONS, encoding
from auditor.models.data.features import Feature, Rows, Statistics
from auditor.models.model import Examples
from auditor.models.oracle import Answers, Api, Oracle, Output, Victim
from benchmarks.frames import model_around
from benchmarks.knockoff import knockoff
from benchmarks.tables import print_table
from benchmarks.victims import KINDS, Bench, parse

BUDGET, SMALL_BUDGET = 500, 100
SETTINGS = {0.01: (10, 30), 0.003: (30, 100)}
"""Adam's learning rates, each with the numbers of epochs tried."""
REPEATS = 5


def art_disagreement(bench: Bench, table: str, kind: str, output: Output) -> float:
    """ART keeps, for each victim, whichever setting turns out best on the scored rows."""

    def run(seed: int) -> Array:
        case = bench.case(table, kind, seed)
        rows = generate(case.statistics, "gen_var", BUDGET, np.random.default_rng([seed, 1]))
        victim, encode = case.victim(output), encoding(case.statistics.features)
        return np.array(
            [
                100 - case.score([substitute])[0, 1]
                for rate, epochs in SETTINGS.items()
                for substitute in knockoff(victim, rows, encode, rate, epochs, seed)
            ]
        )

    runs = [bench.kept(f"art-{table}-{kind}-{output}-{seed}", lambda s=seed: run(s)) for seed in bench.seeds]
    return float(np.mean(runs, axis=0).min())


def our_disagreement(bench: Bench, table: str, kind: str, output: Output) -> Array:
    """At the small budget and at ART's."""
    cases = {seed: bench.case(table, kind, seed) for seed in bench.seeds}
    scores = [c.score(c.attack(adaptive, [SMALL_BUDGET, BUDGET], seed, output)) for seed, c in cases.items()]
    return 100 - np.mean(scores, axis=0)[:, 1]


def strength(bench: Bench) -> None:
    victims = list(product(bench.tables, KINDS))
    (art, small, ours), (art_labels, _, ours_labels) = (
        np.array(
            [[art_disagreement(bench, *v, output), *our_disagreement(bench, *v, output)] for v in victims]
        ).T
        for output in ("probabilities", "label")
    )
    columns = {
        "ART": art,
        "Ours": ours,
        f"Ours, {SMALL_BUDGET} queries": small,
        "ART, labels": art_labels,
        "Ours, labels": ours_labels,
    }
    print(f"Disagreement with the victim in %, at {BUDGET} queries\n")
    print_table(
        [
            {"Table": table, "Victim": kind} | {name: f"{column[i]:.1f}" for name, column in columns.items()}
            for i, (table, kind) in enumerate(victims)
        ]
    )
    with np.errstate(divide="ignore"):
        summary = {
            "Median of ART's over ours": np.median(art / ours),
            "The same with labels alone": np.median(art_labels / ours_labels),
            "Our smallest lead, in points": (art - ours).min(),
            f"Victims on which {SMALL_BUDGET} of our queries match ART": int((small <= art).sum()),
        }
    print_table([{"Figure": name, "Measured": value} for name, value in summary.items()])


def speed(bench: Bench) -> None:
    """The four pairings, five times each, with the paper's settings and one thread on both sides."""
    rows = []
    for table in bench.tables:
        case, rng = bench.case(table, "network", 0), np.random.default_rng(0)
        statistics, victim = case.statistics, case.victim()
        encodings = [encoding(statistics.features, normalisation) for normalisation in NORMALISATIONS]
        next(knockoff(victim, case.rows[:2], encodings[0], LEARNING_RATE, [1], 0))  # finishes torch's imports
        start = time.process_time()
        for generator in GENERATORS:
            oracles = [Oracle(victim, BUDGET) for _ in range(REPEATS)]
            tempest(oracles, statistics, [BUDGET], rng, generator=generator)
        middle = time.process_time()
        for generator, seed in product(GENERATORS, range(REPEATS)):
            queries = generate(statistics, generator, BUDGET, rng)
            for encode in encodings:
                next(knockoff(victim, queries, encode, LEARNING_RATE, [EPOCHS], seed))
        ours, art = middle - start, time.process_time() - middle
        rows.append({"Table": table, "Ours, s": ours, "ART, s": art, "Times as fast": art / ours})
    print_table(rows)


def scale(bench: Bench) -> None:
    """The whole attack, each budget in a process of its own."""
    rows = []
    for budget in (500, 5000) if len(bench.seeds) == 1 else (5000, 50_000):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            rows.append(pool.submit(_wide_audit, budget).result())
    print_table(rows)


def _wide_audit(budget: int, width: int = 300) -> dict[str, object]:
    """The victim is a synthetic network with random weights."""
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(width, 8)) / width**0.5, rng.normal(size=8)

    def answer(rows: Rows) -> Answers:
        share = expit(np.tanh(rows @ first) @ second)
        return Answers((share > 0.5).astype(int), np.column_stack([1 - share, share]))

    victim = Victim(Api("probabilities", ("no", "yes")), answer)
    statistics = Statistics(tuple(Feature(f"x{i}", 0, 1, -4, 4) for i in range(width)))
    holdout = Examples(rng.normal(size=(2000, width)))
    model = model_around(victim, statistics, holdout)
    start = time.process_time()
    (found,) = EXTRACTION.run(model, Settings(queries=budget))
    return {
        "Queries": budget,
        "CPU seconds": time.process_time() - start,
        "Peak memory, GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
    } | {f"Kappa, {name}": strategy.metrics["kappa"].value for name, strategy in found.strategies.items()}


if __name__ == "__main__":
    parts = {"strength": strength, "speed": speed, "scale": scale}
    bench, chosen = parse(__doc__, list(parts))
    with one_thread():
        for name in chosen:
            parts[name](bench)
