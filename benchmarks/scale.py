"""Time, memory and disk of trace audits, each in a fresh process, beside pandas, pyCANON and a sort.

`paper` (723 million events) runs only when named. Traces are generated into --work, and kept there.
"""

import argparse
import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow.parquet as pq

from auditor.core.documents import to_yaml
from benchmarks.processes import Usage, usage
from benchmarks.synthetic import Shape, write_profiles, write_target
from benchmarks.tables import print_table

Row = dict[str, object]

MILLION = 10**6
SHOP = Path(__file__).parents[1] / "sample_targets" / "shop" / "target.yaml"
API = "import sys, auditor; auditor.audit(sys.argv[1], mitigations=False, memory_limit=3 * 10**9)"
PROFILES: dict[str, dict[str, Any]] = {
    "six of numbers": {},
    "six of text": {"text": True},
    "six of numbers, and 100 districts": {"districts": 100},
}


@dataclass(frozen=True)
class Bench:
    work: Path
    data: Path | None
    shrink: int

    def shape(self, events: int) -> Shape:
        return Shape(events // self.shrink)


def against_pandas(bench: Bench) -> Iterator[Row]:
    shape = bench.shape(20 * MILLION)
    ours = _side("measures", write_target(shape, bench.work, "shift"))
    theirs = _side("pandas", shape.trace(bench.work), shape.sizes["table0"])
    quick, slow = ours.pop("seconds"), theirs.pop("seconds")
    yield {"figure": "seconds", "auditor": quick, "pandas": slow, "times as fast": slow / quick}
    for name, exact in theirs.items():
        row: Row = {"figure": name, "auditor": ours[name], "pandas": exact}
        if f"{name}_low" in ours:
            row["auditor's interval"] = f"{ours[f'{name}_low']:.3f} to {ours[f'{name}_high']:.3f}"
        elif name not in ("GB", "CPU s") and abs(ours[name] - exact) > 1e-8:
            raise AssertionError(f"the two differ: {row}")
        yield row


def against_pycanon(bench: Bench) -> Iterator[Row]:
    profiles = bench.work / "users.parquet"
    for columns, form in PROFILES.items():
        write_profiles(profiles, MILLION // bench.shrink, **form)
        runs = [[_side(side, profiles) for _ in range(3)] for side in ("bucket", "pycanon")]
        if len({run["min_k"] for side in runs for run in side}) > 1:
            raise AssertionError("the two differ in k")
        for timed in ("loaded", "loaded, again", "from the file"):
            ours, theirs = (min(run[timed] for run in side) for side in runs)
            times = {"auditor ms": 1000 * ours, "pyCANON ms": 1000 * theirs, "times as fast": theirs / ours}
            yield {"columns": columns, "timed": timed, **times}


def against_a_sort(bench: Bench) -> Iterator[Row]:
    for events in (10 * MILLION, 100 * MILLION):
        shape = bench.shape(events)
        sort = _side("sort", shape.trace(bench.work), "3GB")
        for purchases in (False, True):
            used = _audit(write_target(shape, bench.work, purchases=purchases), "--no-mitigations")
            yield _row(shape, used, purchases) | {
                "sort CPU s": sort["CPU s"],
                "sorts": used.cpu_seconds / sort["CPU s"],
            }


def layouts(bench: Bench) -> Iterator[Row]:
    for events in (200_000, 5 * MILLION):
        shape = bench.shape(events)
        for variant in (shape, replace(shape, format="csv"), replace(shape, tables=26)):
            target = write_target(variant, bench.work)
            row: Row = {"events": variant.events, "tables": variant.tables, "format": variant.format}
            row |= _cost(_audit(target, "--no-mitigations"))
            if variant == shape:
                row["from Python s"] = usage([sys.executable, "-c", API, target]).seconds
            yield row


def mitigations(bench: Bench) -> Iterator[Row]:
    targets = {"shop sample": SHOP} | (
        {"Online Retail": _retail(bench.data, bench.work)} if bench.data else {}
    )
    for shape in (replace(bench.shape(200_000), tables=26), bench.shape(20 * MILLION)):
        targets[f"{shape.events:,} events, tables: {shape.tables}"] = write_target(shape, bench.work)
    for name, target in targets.items():
        bare, full = _audit(target, "--no-mitigations"), _audit(target)
        yield (
            {"trace": name, "without s": bare.seconds} | _cost(full) | {"ratio": full.seconds / bare.seconds}
        )


def skew(bench: Bench) -> Iterator[Row]:
    shape = bench.shape(20 * MILLION)
    for skewed in (shape, replace(shape, half="user"), replace(shape, half="row")):
        used = _audit(write_target(skewed, bench.work), "--no-mitigations")
        yield {"events": shape.events, "half held by one": skewed.half or ""} | _cost(used)


def paper(bench: Bench) -> Iterator[Row]:
    shape = bench.shape(723 * MILLION)
    for purchases in (True, False):
        target = write_target(shape, bench.work, purchases=purchases)
        yield _row(shape, _audit(target, "--no-mitigations", memory_limit="6GB"), purchases)


def _audit(target: Path, *options: str, memory_limit: str = "3GB") -> Usage:
    with TemporaryDirectory() as out:
        command = ["run", target, "--format", "json", "--out", out, "--memory-limit", memory_limit, *options]
        return usage([sys.executable, "-m", "auditor", *map(str, command)])


def _side(*arguments: object) -> dict[str, float]:
    used = usage([sys.executable, "-m", "benchmarks.sides", *map(str, arguments)])
    return {**json.loads(used.output), "GB": used.memory / 1e9, "CPU s": used.cpu_seconds}


def _row(shape: Shape, used: Usage, purchases: bool) -> Row:
    return {"events": shape.events, "history": "purchases" if purchases else "every event"} | _cost(used)


def _cost(used: Usage) -> Row:
    return {
        "seconds": used.seconds,
        "CPU s": used.cpu_seconds,
        "memory GB": used.memory / 1e9,
        "disk GB": round(used.disk / 1e9, 1),
    }


def _retail(data: Path, work: Path) -> Path:
    hashed = {"role": "dynamic", "hash": {"scheme": "farmhash", "size": 36_840}}
    content = {
        "kind": "trace",
        "trace": str(data.resolve() / "online_retail.parquet"),
        "values": "raw",
        "user": "CustomerID",
        "time": "InvoiceDate",
        "sensitive": ["Country"],
        "ignore": [
            name for name in pq.read_schema(data / "online_retail.parquet").names if name != "StockCode"
        ],
        "tables": {"Country": {"role": "static"}, "StockCode": hashed},
    }
    (work / "retail.yaml").write_text(to_yaml(content), encoding="utf-8")
    return work / "retail.yaml"


PARTS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "pandas": against_pandas,
    "pycanon": against_pycanon,
    "sort": against_a_sort,
    "layouts": layouts,
    "mitigations": mitigations,
    "skew": skew,
    "paper": paper,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="a folder for the generated traces")
    parser.add_argument("--data", type=Path, help="the folder of online_retail.parquet")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS)[:-1])
    parser.add_argument("--quick", action="store_true", help="a hundredth of each size")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    bench = Bench(arguments.work, arguments.data, 100 if arguments.quick else 1)
    for name in arguments.only:
        print(f"{name}\n")
        print_table(list(PARTS[name](bench)))


if __name__ == "__main__":
    main()
