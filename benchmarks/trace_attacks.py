"""The published attacks on traces beside the strongest, on Online Retail and Complete Journey."""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from auditor.core.kinds import Attack, Settings
from auditor.core.measurements import Measurement, Metric
from auditor.traces.attacks.hash_inversion import HASH_INVERSION, outcomes, shift
from auditor.traces.attacks.hash_inversion.cooccurrence import MATCHED_ITEMS
from auditor.traces.attacks.hash_inversion.ground_truth import ground_truth_of
from auditor.traces.attacks.hash_inversion.matching import match
from auditor.traces.attacks.hash_inversion.splits import splits_of
from auditor.traces.attacks.reidentification import REIDENTIFICATION
from auditor.traces.attacks.sampling.sampler import sampler_of
from auditor.traces.attacks.sensitive_attribute import SENSITIVE_ATTRIBUTE
from auditor.traces.load import load
from auditor.traces.target import TraceTarget
from auditor.traces.trace import Trace
from benchmarks.tables import print_table

Row = dict[str, object]

RETAIL, JOURNEY = "Online Retail", "Complete Journey"
LOGS = {
    RETAIL: ("online_retail.parquet", "CustomerID", "InvoiceDate", "StockCode"),
    JOURNEY: ("journey_transactions.parquet", "household_id", "transaction_timestamp", "product_id"),
}
SIZES = {RETAIL: (36_840, 3684, 368), JOURNEY: (685_090, 68_509, 6851)}
"""Ten rows for each value, one, and a tenth."""
SETTINGS = Settings()


def target(folder: Path, log: str, table: dict[str, Any], more: dict[str, Any] | None = None) -> TraceTarget:
    file, user, moment, item = LOGS[log]
    content = {"kind": "trace", "trace": folder / file, "values": "raw", "user": user, "time": moment}
    content |= {"tables": {item: {"role": "dynamic", **table}}, **(more or {})}
    return TraceTarget.model_validate(content)


def run(attack: Attack[Trace], audited: TraceTarget) -> list[Measurement]:
    with load(audited, SETTINGS) as trace:
        return list(attack.run(trace, SETTINGS))


def shown(metric: Metric) -> str:
    return f"{metric.value:.3f}" + ("" if metric.low is None else f" ({metric.low:.2f} to {metric.high:.2f})")


def attributes(folder: Path, names: list[str]) -> Iterator[Row]:
    more = {"profiles": {"file": folder / "journey_demographics.csv"}, "sensitive": names}
    for found in run(SENSITIVE_ATTRIBUTE, target(folder, JOURNEY, {}, more)):
        yield {
            "attribute": found.subject,
            "chance": found.baseline["balanced_accuracy"].value,
            "per_item (published)": shown(found.strategies["per_item"].metrics["balanced_accuracy"]),
            "history": shown(found.strategies["history"].metrics["balanced_accuracy"]),
            "combined": shown(found.strategies["combined"].metrics["balanced_accuracy"]),
            "rows of zero ambiguity": found.metrics["zero_ambiguity_share"].value,
            "the same, shuffled": found.baseline["zero_ambiguity_share"].value,
        }


def secret_hash(folder: Path, log: str, size: int) -> Row:
    hashed = {"hash": {"scheme": "siphash", "size": size, "key": [1, 2]}}
    with load(target(folder, log, hashed), SETTINGS) as trace:
        started = time.process_time()
        top1 = {
            name: s.metrics["top1"] for name, s in HASH_INVERSION.run(trace, SETTINGS)[0].strategies.items()
        }
        seconds = time.process_time() - started
        # The same users and halves, for an observer who cannot tie queries together and ignores the clock.
        truth = ground_truth_of(
            sampler_of(trace, SETTINGS.seed), *next(iter(trace.dynamic.items())), hides_values=False
        )
    weaker, rng = (
        replace(truth, units=replace(truth.units, split_by="line"), time=None),
        SETTINGS.rng("benchmark"),
    )
    alone = match(splits_of(weaker, SETTINGS), None, (), MATCHED_ITEMS, rng).found.share(1, rng)
    figures = {"rank": top1["rank"], "single queries": alone, "histories": top1["cooccurrence"]}
    return (
        {"log": log, "rows": size}
        | {name: metric.value for name, metric in figures.items()}
        | {"known hash": top1["known_hash"].value, "CPU seconds": seconds}
    )


def two_secret_hashes(folder: Path) -> Iterator[Row]:
    tables = {
        name: {"role": "dynamic", "hash": {"scheme": "siphash", "size": 36_840, "key": key}}
        for name, key in (("StockCode", [1, 2]), ("UnitPrice", [3, 4]))
    }
    for found in run(HASH_INVERSION, target(folder, RETAIL, {}, {"tables": tables})):
        yield {"table": found.subject} | {n: shown(s.metrics["top1"]) for n, s in found.strategies.items()}


def shift_key(folder: Path, size: int, trials: int) -> Row:
    hashed = {"hash": {"scheme": "shift", "size": size, "key": 1234}}
    with load(target(folder, JOURNEY, hashed), SETTINGS) as trace:
        ((item, table),), sampler = trace.dynamic.items(), sampler_of(trace, SETTINGS.seed)
        found = HASH_INVERSION.run(trace, SETTINGS)[0]
        truth = ground_truth_of(sampler, item, table, hides_values=False)
        shift_hash = outcomes.shift_hash_of(table, sampler.accesses(item, table).values)
    assert shift_hash is not None
    knowledge, rng = splits_of(truth, SETTINGS)[0].knowledge, SETTINGS.rng("benchmark")
    row = {"rows": size, "key recovered": found.metrics["key_recovered"].value}
    for name in outcomes.KEY_STRATEGIES:
        expected = shift_hash.template(knowledge.prior, name)
        row[name] = shift.accesses_to_key(expected, knowledge.rows, knowledge.counts, 1234, rng, trials)
    return row | {"ratio": np.divide(row["likelihood"], row["frequency"])}


def linking(folder: Path, log: str, *, pages: bool) -> Row:
    more = {"observer": {"granularity": "page" if pages else "row"}}
    found, *_ = run(REIDENTIFICATION, target(folder, log, {"row_bytes": 16}, more))
    published = max((found.strategies[f"last_{m}"].metrics["f1"] for m in range(1, 6)), key=lambda f: f.value)
    return {
        "log": log,
        "observer": "256 rows a page" if pages else "rows",
        "timing alone": found.baseline["f1"].value,
        "keys of 1 to 5 (published)": published.value,
        "strongest": found.metrics["f1"].value,
        "by": found.strongest,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--quick", action="store_true", help="one case of each table")
    arguments = parser.parse_args()
    folder, cases = arguments.data, slice(1 if arguments.quick else None)
    print("Balanced accuracy on unseen households of Complete Journey\n")
    print_table(list(attributes(folder, ["age", "income", "household_size", "marital_status"][cases])))
    print("top1 behind siphash\n")
    print_table([secret_hash(folder, log, size) for log in list(LOGS)[cases] for size in SIZES[log][cases]])
    if not arguments.quick:
        print("top1 on Online Retail, with two tables behind secret hashes of 36,840 rows\n")
        print_table(list(two_secret_hashes(folder)))
    print("Accesses that give the shift key of Complete Journey in 90% of trials\n")
    print_table(
        [shift_key(folder, size, trials) for size, trials in [(2003, 1000), (10_000_019, 100)][cases]]
    )
    print("f1 of re-identification\n")
    print_table(
        [linking(folder, log, pages=pages) for log in list(LOGS)[cases] for pages in (False, True)[cases]]
    )


if __name__ == "__main__":
    main()
