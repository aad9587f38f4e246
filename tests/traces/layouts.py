"""One small synthetic trace, and writers that save it in each layout."""

import gzip
import json
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from auditor.core.kinds import Settings
from auditor.traces.load import load
from tests.traces.builders import contents, target_in

TABLES = {
    "item": {"role": "dynamic", "hash": {"scheme": "farmhash", "size": 7}},
    "brand": {"role": "dynamic", "hash": {"scheme": "shift", "size": 5, "key": 2**63 + 3}},
    "age": {"role": "static"},
}
TARGET = {"user": "user", "time": "time", "values": "raw", "sensitive": ["age"], "tables": TABLES}


def events():
    rng, count = np.random.default_rng(0), 60
    users = rng.integers(17850, 17860, count)
    return pd.DataFrame(
        {
            "user": pd.Series(users, dtype="Int64").mask(np.arange(count) == 5),
            "time": 1_500_000_000 + 60 * rng.permutation(40_000)[:count],
            "item": rng.choice(["007", "7", "é, ß", "85123A"], count),
            "brand": pd.Series(rng.integers(-3, 9, count), dtype="Int64").mask(np.arange(count) % 7 == 0),
            "age": pd.Series(users % 3, dtype="Int64").mask(users == 17851),
        }
    )


def seen(folder, trace, target=TARGET, engine="duckdb"):
    with load(target_in(folder, {**target, "trace": trace}), Settings(engine=engine)) as loaded:
        return contents(loaded)


def dated(lines, pattern):
    return lines.assign(time=[datetime.fromtimestamp(time, UTC).strftime(pattern) for time in lines.time])


def spreadsheet(lines, path):
    lines = dated(lines, "%d.%m.%Y %H:%M").astype({"user": float, "brand": float})
    lines.columns = [f" {name.upper()} " for name in lines.columns]
    text = lines.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    path.write_text(f"Export;;;;\r\n\r\n{text};;;;\r\n\r\n", encoding="utf-8-sig", newline="")


def json_lines(lines, path):
    records = json.loads(lines.to_json(orient="records"))
    text = "".join(json.dumps({k: v for k, v in r.items() if v is not None}) + "\n" for r in records)
    path.write_bytes(gzip.compress(text.encode()))


def mixed_folder(lines, path):
    (path / "day=2").mkdir(parents=True)
    lines[:20].astype({"user": float}).to_parquet(path / "a[1].parquet")
    lines[20:40].to_csv(path / "day=2" / "b.csv", index=False)
    lines[40:][lines.columns[::-1]].to_csv(path / "c.tsv.gz", sep="\t", index=False)
    (path / "_SUCCESS").touch()


def one_line_an_access(lines, path):
    lines = lines.astype(object).rename_axis("query").reset_index()
    shared = [name for name in ("query", "user", "time") if name in lines]
    lines.melt(shared, var_name="table", value_name="row").dropna(subset="row").to_csv(path, index=False)


WRITERS = {
    "plain.csv": lambda lines, path: lines.to_csv(path),
    "markers.csv": lambda lines, path: lines.to_csv(path, index=False, na_rep="NULL"),
    "floats.parquet": lambda lines, path: lines.astype({"user": float, "age": float}).to_parquet(path),
    "nanos.parquet": lambda lines, path: lines.assign(time=pd.to_datetime(lines.time * 10**9)).to_parquet(
        path
    ),
    "millis.tsv.gz": lambda lines, path: lines.assign(time=lines.time * 1000).to_csv(path, sep="\t"),
    "iso.csv": lambda lines, path: dated(lines, "%Y-%m-%dT%H:%M:%SZ").to_csv(path),
    "zoned.csv": lambda lines, path: dated(lines.assign(time=lines.time + 7200), "%F %T+02:00").to_csv(path),
    "american.csv": lambda lines, path: dated(lines, "%m/%d/%y %I:%M %p").to_csv(path),
    "compact.csv": lambda lines, path: dated(lines, "%Y%m%d%H%M%S").to_csv(path),
    "spreadsheet.csv": spreadsheet,
    "events.jsonl.gz": json_lines,
    "folder": mixed_folder,
    "long.csv": one_line_an_access,
}
