"""Seeded synthetic traces of any size, laid out like the Alibaba log that the paper attacks.

Events come in order of time over 22 days, in visits of about eight. Users and values are long-tailed, and a
user's values depend on their own tastes and on their age.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import duckdb

from auditor.core.documents import to_yaml

MAX_USERS = 1_140_000
START, SECONDS = 1_492_819_200, 22 * 86_400
VALUES = (460_000, 13_000, 100_000, 1000, 50)
"""Of the tables, in turn. The first two are as many as Alibaba's brands and categories."""
TRAITS = {"age": 7, "gender": 2, "spending": 4, "shopping": 3, "student": 2, "city": 5}
SENSITIVE = ["age", "gender"]
SHIFT = 4242


@dataclass(frozen=True)
class Shape:
    events: int
    tables: int = 1
    """Dynamic ones. The static tables of `TRAITS` come on top."""
    format: Literal["parquet", "csv"] = "parquet"
    half: Literal["user", "row"] | None = None
    """Who holds half of the events."""
    seed: int = 0

    @property
    def users(self) -> int:
        return min(max(self.events // 100, 100), MAX_USERS)

    @property
    def sizes(self) -> dict[str, int]:
        """The values of each table, which is hashed into as many rows."""
        most = max(self.events // 40, 50)
        return {f"table{n}": min(VALUES[n % len(VALUES)], most) for n in range(self.tables)}

    def folder(self, root: Path) -> Path:
        return root / "_".join(str(field) for field in vars(self).values())

    def trace(self, root: Path) -> Path:
        """Written on first use, beside profiles.parquet."""
        path = self.folder(root) / f"events.{self.format}"
        if not path.exists():
            write_profiles(path.with_name("profiles.parquet"), self.users, self.seed)
            _write(_events(self), path)
        return path


def write_target(shape: Shape, root: Path, scheme: str = "siphash", *, purchases: bool = False) -> Path:
    """The history is of every event or, with `purchases`, of one in 50, as in the paper."""
    trace = shape.trace(root)
    tables: dict[str, Any] = {name: {"role": "static"} for name in TRAITS}
    for number, (name, size) in enumerate(shape.sizes.items()):
        schemes = [
            {"scheme": scheme, "key": SHIFT},
            {"scheme": "shift", "key": SHIFT},
            {"scheme": "farmhash"},
        ]
        tables[name] = {"role": "dynamic", "hash": {**schemes[number % len(schemes)], "size": size}}
    content = {
        "kind": "trace",
        "trace": trace.name,
        "values": "raw",
        "user": "user",
        "time": "time",
        "profiles": {"file": "profiles.parquet"},
        "sensitive": SENSITIVE,
        "tables": tables,
        "history": {"when": {"action": "buy"}} if purchases else {},
        "ignore": ["action"],
    }
    path = trace.with_name(f"{scheme}_{'purchases' if purchases else 'events'}.yaml")
    path.write_text(to_yaml(content), encoding="utf-8")
    return path


def write_profiles(path: Path, users: int, seed: int = 0, *, text: bool = False, districts: int = 0) -> None:
    prefix = "'group ' || " if text else ""
    traits = [f"{prefix}{_trait(name, seed)} AS {name}" for name in TRAITS]
    if districts:
        traits.append(
            f"cast(floor({districts} * {_uniform('user', seed, 'district')}) AS bigint) AS district"
        )
    _write(f"SELECT user, {', '.join(traits)} FROM range({users}) AS users(user)", path)


def _uniform(of: str, *purpose: object) -> str:
    # DuckDB hashes several arguments by combining their hashes, which leaves draws correlated.
    return f"((hash(xor(hash({of}), hash('{' '.join(map(str, purpose))}'))) >> 11) / 9007199254740992)"


def _trait(name: str, seed: int) -> str:
    return f"cast(floor({TRAITS[name]} * pow({_uniform('user', seed, name)}, 3)) AS bigint)"


def _events(shape: Shape) -> str:
    seed, together = shape.seed, max(shape.users // 1000, 20)
    visit = f"i // {8 * together} * {together} + cast(floor({together} * {_uniform('i', seed)}) AS bigint)"
    user = f"cast(floor({shape.users} * pow({_uniform('visit', seed, 'user')}, 2)) AS bigint)"
    user = f"if(i % 2 = 0, 0, {user})" if shape.half == "user" else user
    columns = {
        "user": "user",
        "time": f"{START} + i * {SECONDS} // {shape.events}",
        "action": f"if({_uniform('i', seed, 'action')} < 0.02, 'buy', 'view')",
    }
    for name, size in shape.sizes.items():
        # Half of the reads return to one of the user's 16 favourites; a fifth lean towards their age's.
        draw = _uniform("if(luck % 2 = 0, -1 - user * 16 - luck // 2 % 16, i)", seed, name)
        rank = f"cast(floor(pow({size} / 10 + 1, {draw}) * 10 - 10) AS bigint)"
        value = f"({rank} + if(luck % 5 = 0, age * {size // 9}, 0)) % {size} * 7919 % 1000003"
        columns[name] = f"if(i % 2 = 0, 0, {value})" if shape.half == "row" else value
    return f"""
        WITH visits AS (SELECT i, {visit} AS visit FROM range({shape.events}) AS events(i)),
        users AS (SELECT i, {user} AS user FROM visits),
        aged AS (SELECT *, {_trait("age", seed)} AS age, cast(hash(i) >> 40 AS bigint) AS luck FROM users)
        SELECT {", ".join(f"{sql} AS {name}" for name, sql in columns.items())} FROM aged"""


def _write(query: str, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_stem("unfinished")
    with duckdb.connect() as connection:
        connection.execute(f"SET enable_progress_bar = false; COPY ({query}) TO ?", [str(unfinished)])
    unfinished.rename(path)
