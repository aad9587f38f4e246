"""The victims that the extraction benchmarks attack, trained on public tables as the TEMPEST paper does."""

import argparse
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from auditor.models.attacks.extraction.network import SubstituteNetwork, train_networks
from auditor.models.attacks.extraction.strategy import Array, Extract, Substitute
from auditor.models.data.encoding import Encoding, encoding
from auditor.models.data.features import Feature, Rows, Statistics
from auditor.models.oracle import Answers, Api, Oracle, Output, Victim
from benchmarks.frames import to_rows
from sample_targets.recipes.exact import statistics_of

T = TypeVar("T")

TABLES = ("adult", "cancer", "diabetes", "arrhythmia", "german_credit", "wine_quality_white")
ESTIMATORS = {
    "logistic": lambda seed: LogisticRegression(max_iter=1000),
    "forest": lambda seed: RandomForestClassifier(random_state=seed),
    "boosting": lambda seed: GradientBoostingClassifier(random_state=seed),
}
KINDS = ("network", *ESTIMATORS)
MAX_SCORED = 3000


@dataclass(frozen=True)
class Case:
    """A table split 1:3:1 into the victim's training rows, the scored rows and the public rows."""

    statistics: Statistics
    """Of the public rows."""
    classes: tuple[str, ...]
    encode: Encoding
    estimator: Any
    rows: Rows
    labels: Array
    public: Rows
    public_labels: Array

    def predict(self, rows: Rows) -> Array:
        return self.victim().answer(rows).predictions

    def victim(self, output: Output = "probabilities") -> Victim:
        def answer(rows: Rows) -> Answers:
            inputs = self.encode(rows)
            if isinstance(self.estimator, SubstituteNetwork):
                shares = softmax(self.estimator(inputs), axis=1)
            else:
                shares = self.estimator.predict_proba(inputs)
            shares = shares.astype(np.float32).astype(float)  # as an ONNX model gives them
            return Answers(shares.argmax(axis=1), shares if output == "probabilities" else None)

        return Victim(Api(output, self.classes), answer)

    def attack(
        self,
        extract: Extract,
        budgets: Sequence[int],
        seed: int,
        output: Output = "probabilities",
    ) -> list[Substitute]:
        """One attacker's substitute at each budget."""
        oracle = Oracle(self.victim(output), budgets[-1])
        copies = extract([oracle], self.statistics, budgets, np.random.default_rng([seed, 1]))
        return [copies[budget][0] for budget in budgets]

    def score(self, substitutes: Sequence[Substitute]) -> Array:
        """Accuracy and fidelity in per cent, a row for each substitute."""
        truths = np.array([self.labels, self.predict(self.rows)])
        return 100 * np.array(
            [(substitute(self.rows).predictions == truths).mean(axis=1) for substitute in substitutes]
        )


def make_case(table: pd.DataFrame, kind: str, seed: int) -> Case:
    rng = np.random.default_rng(seed)
    table = table.iloc[rng.permutation(len(table))]
    fifth = len(table) // 5
    training, scored, public = table[:fifth], table[fifth:-fifth][:MAX_SCORED], table[-fifth:]
    whole, classes = statistics_of(table, "label"), pd.Index(sorted(training["label"].unique()))

    def examples(part: pd.DataFrame) -> tuple[Rows, Array]:
        return to_rows(part, whole), classes.get_indexer(part["label"])

    def describe(part: pd.DataFrame) -> tuple[Feature, ...]:
        return tuple(map(_with_categories, statistics_of(part, "label").features, whole.features))

    encode, (rows, labels) = encoding(describe(training)), examples(training)
    if kind == "network":
        (estimator,) = train_networks(encode(rows)[None], np.eye(len(classes))[labels][None], rng)
    else:
        estimator = ESTIMATORS[kind](seed).fit(encode(rows), labels)
    statistics = Statistics(describe(public))
    return Case(statistics, tuple(map(str, classes)), encode, estimator, *examples(scored), *examples(public))


def _with_categories(feature: Feature, whole: Feature) -> Feature:
    """Every part of a table lists the same categories, so that an index means the same in each."""
    shares = dict(zip(feature.categories, feature.shares, strict=True))
    return replace(
        feature, categories=whole.categories, shares=tuple(shares.get(c, 0) for c in whole.categories)
    )


@dataclass(frozen=True)
class Bench:
    data: Path
    seeds: range
    tables: Sequence[str]
    store: Path | None

    def case(self, table: str, kind: str, seed: int) -> Case:
        path = self.data / f"{table}.csv"
        return self.kept(f"{table}-{kind}-{seed}", lambda: make_case(_read(path), kind, seed))

    def kept(self, name: str, compute: Callable[[], T]) -> T:
        if self.store is None:
            return compute()
        path = self.store / f"{name}.pickle"
        if not path.exists():
            self.store.mkdir(parents=True, exist_ok=True)
            path.write_bytes(pickle.dumps(compute()))
        return pickle.loads(path.read_bytes())


def parse(description: str | None, parts: Sequence[str]) -> tuple[Bench, Sequence[str]]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds the CSV files")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--quick", action="store_true", help="one seed, and two small tables")
    parser.add_argument("--cache", type=Path, help="a folder of your own, for victims and ART's results")
    given = parser.parse_args()
    seeds, tables = (range(1), ("cancer", "diabetes")) if given.quick else (range(5), TABLES)
    return Bench(given.data, seeds, tables, given.cache), given.only


@cache
def _read(path: Path) -> pd.DataFrame:
    # The question mark is a category of its own in Adult, and a missing number in Arrhythmia.
    return pd.read_csv(path, na_values="?", keep_default_na=False).apply(
        lambda column: column if pd.api.types.is_numeric_dtype(column) else column.fillna("?")
    )
