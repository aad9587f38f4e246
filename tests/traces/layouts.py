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
    table = lines.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    path.write_text(f"Export;;;;\r\n\r\n{table};;;;\r\n\r\n", encoding="utf-8-sig", newline="")


def json_lines(lines, path):
    records = json.loads(lines.to_json(orient="records"))
    objects = "".join(json.dumps({k: v for k, v in r.items() if v is not None}) + "\n" for r in records)
    path.write_bytes(gzip.compress(objects.encode()))


def mixed_folder(lines, path):
    (path / "day=2").mkdir(parents=True)
    lines[:20].astype({"user": float}).to_parquet(path / "a[1].parquet")
    lines[20:30].to_csv(path / "day=2" / "b.csv", index=False)
    lines[30:40].to_excel(path / "d.xlsx")
    lines[40:][lines.columns[::-1]].to_csv(path / "c.tsv.gz", sep="\t", index=False)
    (path / "_SUCCESS").touch()


def one_line_an_access(lines, path):
    lines = lines.astype(object).rename_axis("query").reset_index()
    shared = [name for name in ("query", "user", "time") if name in lines]
    lines.melt(shared, var_name="table", value_name="row").dropna(subset="row").to_csv(path, index=False)


def workbook(lines, path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["Made up"]}).to_excel(book, sheet_name="Notes")
        lines.assign(time=pd.to_datetime(lines.time, unit="s")).to_excel(book, index=False, startrow=2)


def tabbed(lines, titles):
    """As exports of a database write it: without quoting."""
    rows = lines.assign(title=[titles.get(at, "ok") for at in range(len(lines))]).astype("string").fillna("")
    return "".join("\t".join(cells) + "\n" for cells in [rows.columns, *rows.to_numpy()])


def written(make, encoding="utf-8"):
    return lambda lines, path: path.write_bytes(make(lines).encode(encoding))


def text(lines):
    return lines.to_csv(index=False)


WRITERS = {
    "book.xlsx": workbook,
    "cp1252.csv": written(text, "cp1252"),
    "utf16.txt": written(lambda lines: lines.to_csv(sep="\t", lineterminator="\r\n"), "utf-16"),
    "marked.csv": written(lambda lines: lines.to_csv(lineterminator="\r\n", quoting=1) + "\r\n", "utf-8-sig"),
    "line_ends.csv": written(lambda lines: text(lines).replace("\n", "\r\n", 9) + "   \r"),
    "joined.csv": written(lambda lines: text(lines[:30]) + "\ufeff" + text(lines[30:])),
    "stray.tsv": written(lambda lines: tabbed(lines, {5: '"Big sale', 45: 'TV 55"'})),
    "inches.tsv": written(lambda lines: tabbed(lines, {5: '55" TV \\', 9: 'a "b"'})),
    "quoted_word.tsv": written(lambda lines: tabbed(lines, {5: '"Big" sale', 9: '"urgent'})),
    "line_break.csv": written(lambda lines: text(lines.assign(note='one\n"two", three'))),
    "movielens.dat": written(lambda lines: tabbed(lines, {}).replace("\t", "::")),
    "recbole.inter": written(lambda lines: lines.add_suffix(":token").to_csv(sep="\t", index=False)),
    "total.csv": written(lambda lines: text(lines) + f"Total,,,{lines.brand.sum()},\n"),
    "_12:30.csv": written(text),
    "gzipped.csv": lambda lines, path: lines.to_csv(path, compression="gzip"),
    "short_date.csv": lambda lines, path: dated(lines, "%-m/%-d/%y %-I:%M %p").to_csv(path),
    "day_first.csv": lambda lines, path: dated(lines, "%d.%m.%y %H:%M").to_csv(path),
    "offset.csv": lambda lines, path: dated(lines.assign(time=lines.time - 19800), "%FT%R-0530").to_csv(path),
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
